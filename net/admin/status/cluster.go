package status

// Cluster is what one broker knows of all: the JSON of GET /cluster.
type Cluster struct {
	ID string `json:"id"`
	// Self is the broker that answered, and Controller the leader of the metadata, or -1.
	Self       int32    `json:"self"`
	Controller int32    `json:"controller"`
	Brokers    []Member `json:"brokers"`

	Partitions      int `json:"partitions"`
	Leaderless      int `json:"leaderless"`
	UnderReplicated int `json:"under_replicated"`
	Reassigning     int `json:"reassigning"`
	// SingleRack counts the replicated partitions that the loss of one named rack would leave without a majority.
	SingleRack int `json:"single_rack"`
	// FreeDisk is in bytes, on this broker.
	FreeDisk int64 `json:"free_disk"`
}

// Member is one broker of a cluster.
type Member struct {
	ID          int32  `json:"id"`
	Address     string `json:"address"`
	PeerAddress string `json:"peer_address"`
	Rack        string `json:"rack"`
	Alive       bool   `json:"alive"`
	// Draining marks a broker that is being decommissioned.
	Draining bool `json:"draining"`
	Replicas int  `json:"replicas"`
	Leaders  int  `json:"leaders"`
}

// Recovery is an operator's word that brokers are gone for good, with whatever only they held.
type Recovery struct {
	// ClusterID must be the cluster's, which keeps the command from reaching another by mistake.
	ClusterID string  `json:"cluster_id"`
	Lost      []int32 `json:"lost"`
}
