"""A script that prints an LMDB file's entries as msgpack pairs, as far as they can be read.

It runs in a process of its own, because a damaged page can crash the reader.
"""

import os
import sys

import lmdb
import msgpack

if __name__ == "__main__":
    environment = lmdb.Environment(
        os.fsencode(sys.argv[1]),
        map_size=1 << 20,
        subdir=False,
        readonly=True,
        lock=False,
        lib_version=0,
    )
    for entry in environment.begin().cursor():
        sys.stdout.buffer.write(msgpack.packb(entry))
        sys.stdout.buffer.flush()
