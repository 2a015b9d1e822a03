"""BibTeX entries that several analyses cite."""

REDDI = """@techreport{reddi_connectivity,
  author = {Reddi, Sashank J.},
  title = {Understanding the relationship between functional and structural connectivity
           of brain networks},
  institution = {Carnegie Mellon University}
}"""
