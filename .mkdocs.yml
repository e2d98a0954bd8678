# mkdocs serve -f .mkdocs.yml
site_name: identframe
site_description: Which combinations of a model's parameters matter, and which do not
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: white
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

validation:
  anchors: warn

plugins:
  - search
  - awesome-nav
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
