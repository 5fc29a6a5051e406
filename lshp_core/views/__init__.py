"""Views, in one package per feature. The pages, the commands and the exports all render them."""
