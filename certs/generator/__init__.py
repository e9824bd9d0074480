"""The entries of the corpus, which make_corpus.py writes out."""
