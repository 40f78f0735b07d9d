name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  suite:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # The oldest that is supported, and the image's.
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test installs the first release from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: sudo .ci/peers
      - run: .ci/run

  virtual-machines:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Install QEMU and what builds the guest
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends qemu-system-x86 qemu-utils \
            mmdebstrap debian-archive-keyring fakeroot uidmap openipmi
          sudo chown "$USER" /dev/kvm
          # mmdebstrap builds in a user namespace, which Ubuntu restricts.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Build the image
        run: |
          docker build --tag localhost/wattnap:lab .
          docker save localhost/wattnap:lab --output "$RUNNER_TEMP/image.tar"
      - run: WATTNAP_LAB_IMAGE="$RUNNER_TEMP/image.tar" make test-vm

  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: helm/kind-action@v1
        with:
          install_only: true
      - run: make test-kind
