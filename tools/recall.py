"""The five-index benchmark, the same as `vstore recall`: recall.py [--smoke] <sift1m-dir>"""

from vstore.cli.recall import recall

if __name__ == "__main__":
    recall()
