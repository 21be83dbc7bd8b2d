description: 4 producers each commit 100 produces of 16 KiB to a partition of their own
headline: transactions
producers: 4
partitions: 4
produces_per_transaction: 100
records_per_batch: 16
record_bytes: 1024
consumers: 1
