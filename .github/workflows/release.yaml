# A tag vVERSION drafts a release with binaries, packages, image archives and the chart.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build the image, and take the binary from it
        run: |
          image=pmu-exporter:${GITHUB_REF_NAME#v}-$ARCH
          docker build --tag "$image" .
          docker cp "$(docker create "$image"):/pmu-exporter" .
          mkdir dist
          docker save "$image" | gzip >"dist/pmu-exporter_${GITHUB_REF_NAME#v}_$ARCH.image.tar.gz"
      - name: Check the tag against the binary
        run: test "$(./pmu-exporter --version | awk '{ print $2 }')" = "${GITHUB_REF_NAME#v}"
      - name: Pack the binary
        env:
          DEB_MAINTAINER: ${{ vars.DEB_MAINTAINER }}
        run: |
          deploy/deb/build pmu-exporter dist
          tar -czf "dist/pmu-exporter_${GITHUB_REF_NAME#v}_linux_$ARCH.tar.gz" \
            pmu-exporter CHANGELOG.md LICENSE NOTICE config -C deploy systemd
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: dist

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Pack the chart
        run: |
          deploy/generate --check
          helm package deploy/helm/pmu-exporter --destination dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        working-directory: dist
        run: |
          sha256sum -- * >"$RUNNER_TEMP/SHA256SUMS"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./* "$RUNNER_TEMP/SHA256SUMS"
