from docs.tools import chart, references

for path, text in (chart.files() | references.files()).items():
    path.write_text(text)
