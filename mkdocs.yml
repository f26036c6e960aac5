site_name: stb-env
site_dir: build/site
strict: true
use_directory_urls: false  # so that the built site opens from disk
validation:
  anchors: warn
  omitted_files: info
exclude_docs: __pycache__/
hooks: [docs/site_hooks.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents, training]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Home: index.md
  - The game: [games.md, environment.md, strategy.md]
  - Grade: [evaluation.md, models.md, ground-truth.md, datasets.md]
  - Train: [training.md, generalisation.md, libraries.md, jax.md]
  - Compare: [checking.md, benchmarking.md, performance.md]
  - Reference: [api/stb_env.md, api/stb_agents.md, api/stb_training.md, glossary.md]
  - Develop: [architecture.md, CONTRIBUTING.md]
