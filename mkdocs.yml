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
  - index.md
  - installing.md
  - tutorial.md
  - Using it:
      - training.md
      - components.md
      - environments.md
      - families.md
      - tensor-envs.md
      - infos.md
      - datasets.md
      - runs.md
      - devices.md
      - clusters.md
      - speed.md
      - trackers.md
      - changing.md
      - optimizers.md
      - own-algorithm.md
      - formats.md
      - parallel.md
      - agents.md
      - suites.md
      - tools.md
      - importing.md
      - garage.md
      - examples.md
  - Algorithms:
      - algorithms.md
      - on-policy.md
      - off-policy.md
      - offline.md
      - model-based.md
      - multi-task.md
      - task-embeddings.md
      - meta.md
      - teams.md
      - multiagent.md
      - search.md
  - Reference:
      - benchmarks.md
      - limits.md
      - porting.md
      - architecture.md
      - contributing.md
      - api.md
