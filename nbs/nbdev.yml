project:
  output-dir: _docs

website:
  title: "hte_nb"
  site-url: "/"
  description: "Did it work, for whom, and who should get what? Treatment effects from a table of people."
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
