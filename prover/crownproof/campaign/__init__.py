"""Many instances, or many shards of one proof, on local processes or on a cluster."""
