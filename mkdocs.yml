site_name: stb-env
docs_dir: build/docs  # scripts/build_site.py fills it, and runs Zensical on this file
site_dir: build/site
use_directory_urls: false  # so that the built site opens from disk
theme:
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
            filters:  # leaves out what only the packages themselves, or SB3, call
              - "!^_"
              - "!^(allow_waiting|check_fit|collect_rollouts|contest|one_turn|set_random_seed)$"
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - Home: index.md
  - Tutorial:
      - tutorial/index.md
      - tutorial/1-environment.md
      - tutorial/2-value-iteration.md
      - tutorial/3-q-learning.md
      - tutorial/4-dqn.md
      - tutorial/5-ppo.md
      - tutorial/6-finding-a-bug.md
      - tutorial/7-self-play.md
  - Guides:
      - evaluation.md
      - models.md
      - no-masks.md
      - checking.md
      - scripts.md
      - estimators.md
      - training.md
      - benchmarking.md
      - reports.md
      - ground-truth.md
      - generalisation.md
      - datasets.md
      - export.md
      - libraries.md
      - jax.md
  - Reference:
      - games.md
      - environment.md
      - reference/runs.md
      - reference/probes.md
      - reference/benchmarks.md
      - api/stb_env.md
      - api/stb_agents.md
      - api/stb_training.md
      - glossary.md
      - CHANGELOG.md
  - Background:
      - background/learners.md
      - background/check-results.md
      - background/public-scripts.md
      - background/benchmark-statistics.md
      - strategy.md
      - performance.md
      - architecture.md
      - CONTRIBUTING.md
