description: One of 100 members changes its subscription, and the classic protocol deals 100 partitions again
headline: rebalance-time
members: 100
partitions: 100
