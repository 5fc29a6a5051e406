import inspect
import re
from pathlib import Path

import pytest

import lshp_core

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
@pytest.mark.brief_training
def test_examples_run_and_links_resolve(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text(encoding="utf-8")
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, {})
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


# The reference lists the public members of some classes. Their other members are internal.
LISTED_MEMBERS = dict(
    re.findall(
        r"::: lshp_core\.(\w+).*?members: \[(.*?)\]",
        (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"),
        re.DOTALL,
    )
)


def iter_public_callables():
    for name in lshp_core.__all__:
        value = getattr(lshp_core, name)
        yield name, value
        members = LISTED_MEMBERS[name].split(", ") if name in LISTED_MEMBERS else dir(value)
        for member in members if inspect.isclass(value) else ():
            attribute = getattr(value, member)
            module_name = getattr(getattr(attribute, "fget", attribute), "__module__", None) or ""
            if not member.startswith("_") and module_name.startswith("lshp_core"):
                yield f"{name}.{member}", attribute


PUBLIC_CALLABLES = dict(iter_public_callables())


@pytest.mark.parametrize("name", PUBLIC_CALLABLES)
def test_public_callable_documents_parameters_and_return_value(name):
    value = PUBLIC_CALLABLES[name]
    text = inspect.getdoc(value)
    assert text
    if inspect.isroutine(value) or (
        inspect.isclass(value) and "__init__" in vars(value) and name != "EventLog"
    ):
        signature = inspect.signature(value)
        assert [
            parameter
            for parameter in signature.parameters
            if parameter != "self"
            and not re.search(rf"^ +(\w+, )*{parameter}(, \w+)*:", text, re.MULTILINE)
        ] == []
        assert (
            inspect.isclass(value)
            or signature.return_annotation in (None, "None")
            or "Returns:" in text
        )
