# A tag such as v0.3.0 makes a draft release, if the long suites pass.
name: release
on:
  push:
    tags: ["v*"]

jobs:
  suites:
    # They need root on Debian 12, and the corpus, which is not in the repository.
    runs-on: self-hosted
    timeout-minutes: 720
    env:
      ISOJIT_CORPUS: ${{ vars.ISOJIT_CORPUS }}
    steps:
      - uses: actions/checkout@v4
      - run: .ci/long

  artifacts:
    needs: suites
    runs-on: ubuntu-latest
    container: rust:1.95-bookworm
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - run: release/build /dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          test -f "/dist/isojit-${GITHUB_REF_NAME#v}.crate"
          apt-get update -q && apt-get install -qy gh
          gh release create "$GITHUB_REF_NAME" --draft --notes "See CHANGELOG.md." /dist/*
