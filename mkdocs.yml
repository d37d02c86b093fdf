site_name: garage_lite
site_dir: build/site
strict: true
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another host.
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
            # Fields of dataclasses are arguments too, which it does not see.
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
nav:
  - Start here:
      - index.md
      - installing.md
      - tutorial.md
      - training.md
      - glossary.md
  - How to:
      - Change an algorithm:
          - changing.md
          - optimizers.md
          - own-algorithm.md
          - components.md
          - agents.md
      - Bring an env:
          - environments.md
          - families.md
          - infos.md
          - tensor-envs.md
      - Keep and inspect runs:
          - runs.md
          - tools.md
          - trackers.md
          - datasets.md
          - suites.md
      - Run on a cluster:
          - clusters.md
          - parallel.md
      - Go fast:
          - speed.md
          - devices.md
      - Come from garage or Stable-Baselines3:
          - garage.md
          - importing.md
          - porting.md
  - Algorithms:
      - algorithms.md
      - on-policy.md
      - off-policy.md
      - offline.md
      - evolution.md
      - model-based.md
      - multi-task.md
      - task-embeddings.md
      - meta.md
      - teams.md
      - multiagent.md
      - search.md
      - exploitability.md
  - Reference:
      - benchmarks.md
      - examples.md
      - formats.md
      - limits.md
      - api.md
      - architecture.md
      - contributing.md
