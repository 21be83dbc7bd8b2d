description: 4 producers each commit one 256 B record to each of the same 64 partitions
headline: transactions
producers: 4
partitions: 64
produces_per_transaction: 1
batches_per_request: 64
record_bytes: 256
consumers: 1
