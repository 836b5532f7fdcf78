site_name: leopt
site_description: From a table of history and an optimization model to a decision
use_directory_urls: false  # so that site/index.html also opens from disk
watch: [src]

theme:
  font: false  # the site loads nothing from other hosts
  icon:
    logo: lucide/chart-spline
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [manual.css]

validation:
  invalid_links: true
  invalid_link_anchors: true

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - macros:
      module_name: scripts/command_reference
      render_by_default: false
      on_error_fail: true
      on_undefined: strict
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            filters:
              - "!^_"
              # What only leopt's own modules call
              - "!^(check|terms|is_curved|of|rows|as_record|axis_labels)$"
              - "!^(keep_pairs|name_targets|shared_settings|refitted|coming|paths_from|part|arranged|one_draw)$"
              - "!^(positions|costs_to|ends|slot|paces)$"
            heading_level: 3
            inherited_members: [fit, distribution, distributions, sample, value, influence, to_dict, to_json]
            line_length: 100
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - Home: index.md
      - Tutorial: tutorial.md
      - Start from a ready model: starters.md
      - Run it every day: daily-run.md
      - Choose a forecaster: choosing.md
      - What each result guarantees: guarantees.md
  - Guides:
      - Write a model:
          - In CVXPY: models.md
          - In Pyomo: pyomo.md
          - Use one that you have: existing-models.md
          - As SMPS files: smps.md
          - Give a distribution: distributions.md
          - Guard against risk: risk.md
          - Set a fill rate or a cap: service-levels.md
          - Add chance constraints: chance.md
      - Decide from history:
          - Fit and decide: prescriber.md
          - Explain a decision: explain.md
          - The default forecast: auto-forecast.md
          - Use your own tables: tables.md
          - Use your own regression: residuals.md
          - Use other forecasters: forecasters.md
          - Bring your own forecasts: given-forecasts.md
          - Decide a feature: controls.md
          - Know what to expect: outlook.md
          - Compare forecasters: compare.md
          - Learn a multistage policy: multistage-learning.md
          - Backtest a policy: backtest.md
          - Backtest a multistage policy: multistage-backtest.md
          - Report the saving: report.md
      - Solve and bound:
          - Solve and evaluate: solving.md
          - Plan over many periods: multistage.md
          - Certify a decision: certify.md
          - Use Stochastic Decomposition: sd.md
          - Bound a gap: gap-bound.md
          - Verify by simulation: verify.md
          - Value information: information.md
      - Predict, then optimize:
          - Train for decisions: spo.md
          - Complete a matrix: completion.md
          - Plan meals: meals.md
          - Track a hidden state: particle-filter.md
          - Find a route: routing.md
      - Run it:
          - Use the command line: command-line.md
          - Use cores, clusters and checkpoints: clusters.md
          - Save results: saving.md
  - Gallery:
      - All examples: examples.md
      - Routes through traffic: traffic.md
      - Support vector machine: svm.md
      - Network hedging: hedging.md
      - Economic dispatch: dispatch.md
      - Network capacity: capacity.md
      - LEO-Wyndor: wyndor.md
      - Resource allocation: allocation.md
      - A restaurant: restaurant.md
      - A wind farm's bid: wind.md
      - Replenishment: replenishment.md
      - An inventory policy: inventory.md
      - Reservoirs: reservoirs.md
  - Reference:
      - Look up:
          - Python API: api.md
          - Commands: commands.md
          - Glossary: glossary.md
          - Size limits: limits.md
      - Rules and methods:
          - Models: models-reference.md
          - Service levels: service-levels-reference.md
          - SMPS: smps-reference.md
          - Tables and files: tables-reference.md
          - Times and calendars: times.md
          - Forecasts: forecasters-reference.md
          - Planners: prescriber-reference.md
          - Comparisons: compare-reference.md
          - Backtests: backtest-reference.md
          - Solving: solving-reference.md
          - Sampling: sampling-reference.md
          - Exclusions and diets: meals-reference.md
      - Measurements:
          - Benchmarks: benchmarks.md
          - The applications: application-benchmarks.md
  - Contributing:
      - Architecture: architecture.md
      - Working on leopt: contributing.md
