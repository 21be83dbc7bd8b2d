description: One producer commits one 100 B record to one partition, again and again
headline: transactions
produces_per_transaction: 1
record_bytes: 100
consumers: 1
