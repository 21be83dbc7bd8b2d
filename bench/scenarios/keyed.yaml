description: 16 producers spread one-record batches over 1,000 partitions, as keys do
headline: produced-records
producers: 16
partitions: 1000
batches_per_request: 100
records_per_batch: 1
record_bytes: 1024
key_bytes: 16
warmup: 3s # until every partition has its files
