"""Every call, at each size and on each kind of data, beside a peer store or a physical limit."""
