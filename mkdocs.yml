site_name: LSHP
site_description: What users do next, and why
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true  # the public names load lazily, so reading the source finds none
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}  # a line may name several
            inherited_members: true
            filters: ["!^_"]
            show_source: false
            show_root_toc_entry: false
            heading_level: 1
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
nav:
  - index.md
  - tour.md
  - Worked examples: [example-shop.md, example-course.md, example-web-log.md]
  - concepts.md
  - Your log: [reading.md, layouts.md, databases.md, analysis.md]
  - Questions: [paths.md, goal.md, changes.md, evidence.md, forecasts.md, user-map.md, sharing.md]
  - Models: [model.md, comparison.md]
  - Running it: [dashboard.md, serving.md, python.md, cluster.md, performance.md]
  - reference.md
  - troubleshooting.md
  - development.md
