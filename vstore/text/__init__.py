"""Keyword search: words, stems and BM25 scores. Arrays in, arrays out."""
