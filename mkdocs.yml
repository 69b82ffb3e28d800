site_name: freetree
site_description: A pytree runtime for free-threaded CPython
site_dir: build/site
use_directory_urls: false # so that the site also opens from disk
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/_site/hooks.py]
exclude_docs: |
  /_site/*.py
  __pycache__/
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, src]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Trees: trees.md
      - Classes: classes.md
      - Toolkit: toolkit.md
      - Parallel maps: executor.md
      - Streams and coroutines: streams.md
      - Process pools and clusters: backends.md
      - Arrays: arrays.md
      - When a parallel map pays: when-parallel-pays.md
      - Batches and vectors: batches.md
      - Checkpoints: checkpoints.md
      - Large checkpoints: large-checkpoints.md
      - The command: command.md
      - Recipes: recipes.md
      - Testing: testing.md
  - Other libraries:
      - Equivalents: equivalents.md
      - Migrating: migrating.md
      - Dialect differences: dialect-differences.md
      - Bridge: bridge.md
      - torch.compile: compile.md
  - API:
      - Trees: api/trees.md
      - Registering: api/registering.md
      - Classes: api/classes.md
      - Parallel maps: api/parallel.md
      - Toolkit: api/toolkit.md
      - Testing: api/testing.md
      - JAX dialect: api/jax.md
      - torch dialect: api/torch.md
      - optree dialect: api/optree.md
  - Background:
      - Stored formats: formats.md
      - Thread safety: thread-safety.md
      - Performance: performance.md
      - Platforms: platforms.md
      - Changelog: CHANGELOG.md
      - Contributing: CONTRIBUTING.md
  - Internals:
      - Architecture: architecture.md
      - How fusion works: fusion.md
      - The executor: internals/executor.md
      - Steering threads: internals/steering.md
      - Stress runs and sanitizers: internals/stress.md
      - How nodes are read: internals/nodes.md
      - How the bridge works: internals/bridge.md
      - How tracing works: internals/compile.md

theme:
  name: material
  font: false # the system's, so that a page loads nothing from elsewhere
  features: [navigation.sections, navigation.footer]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: teal }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal }
extra_css: [_site/style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 4 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: ["docs/_site/docstrings.py:AsMarkdown"]
            docstring_style: null
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 90
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true
