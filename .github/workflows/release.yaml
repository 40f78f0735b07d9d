name: Release

# A tag such as v0.2.0 publishes. Any other run only builds, and keeps the chart as an artifact.
on:
  push:
    branches: [main]
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Name the image and the version
        run: |
          version=$(helm show chart charts/wattnap | yq .appVersion)
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "the tag is $GITHUB_REF_NAME, but the chart's appVersion is $version" >&2
            exit 1
          fi
          {
            echo "VERSION=$version"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}"
          } >>"$GITHUB_ENV"
      - if: github.ref_type == 'tag'
        uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          push: ${{ github.ref_type == 'tag' }}
      - name: Package the chart, which names that image
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' charts/wattnap/values.yaml
          helm lint charts/wattnap
          helm package charts/wattnap --destination dist
      - uses: actions/upload-artifact@v4
        with:
          name: chart
          path: dist/*.tgz
      - if: github.ref_type == 'tag'
        run: helm push dist/wattnap-*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
