site_name: pyg_tnsf
site_description: Temporal link prediction for PyTorch Geometric
# Pages link to files, so the site also works when it is opened from a disk.
use_directory_urls: false

nav:
  - Start:
      - index.md
      - install.md
  - Guides:
      - data.md
      - features.md
      - training.md
      - evaluation.md
      - models.md
      - serving.md
      - questions.md
      - types.md
      - drop-in.md
      - extending.md
  - Reference:
      - cli.md
      - results.md
      - benchmarks.md
      - architecture.md
      - glossary.md
      - api.md

theme:
  name: material
  font: false # The theme would fetch its fonts from another site.
  features: [content.code.copy, navigation.sections, navigation.footer]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            # A docstring may describe several parameters together.
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }

hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
