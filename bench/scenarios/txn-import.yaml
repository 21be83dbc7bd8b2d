description: The load of import, in transactions of 500 batches
headline: produced-bytes
in_flight: 1
produces_per_transaction: 500
records_per_batch: 16
record_bytes: 1024
