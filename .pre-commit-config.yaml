# The hooks run the tools of the active environment, so constraints.txt alone pins their versions.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: lint-imports
        name: import rules
        entry: lint-imports
        language: system
        files: ^(garage_lite/|pyproject\.toml)
        pass_filenames: false
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^(garage_lite/|pyproject\.toml)
        pass_filenames: false
