# A page that is not named here joins the guide, or its folder's section.
nav:
  - glob: index.md
    ignore_no_matches: true
  - glob: tutorial.md
    ignore_no_matches: true
  - Guide:
      - "*.md"
  - "*/"
  - Extend:
      - plugins.md
      - API reference: api.md
