name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # One job each. pip's torch for Linux is a CUDA build, and five would fill a runner's disk.
        environment: [lint, core, torch, tf, both, families, robots, lowest, py312, py313]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          # The last one becomes `python3`.
          python-version: |
            3.13
            3.12
            3.11
      - name: Prepare for the tests of Ray and dm_control
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq -y iproute2 libegl1 libegl-mesa0 libgl1-mesa-dri
          # The Ray tests make a network namespace, and are skipped where a user may not.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: make test TOX_ARGS="-e ${{ matrix.environment }}"
