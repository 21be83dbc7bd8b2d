description: 4 producers send requests of half a megabyte to 16 partitions
headline: produced-bytes
producers: 4
partitions: 16
batches_per_request: 4
records_per_batch: 120
record_bytes: 1024
