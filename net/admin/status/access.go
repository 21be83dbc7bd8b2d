package status

// Access counts what has happened at one shard's door.
type Access struct {
	Logins       int64 `json:"logins"`
	FailedLogins int64 `json:"failed_logins"`
	// Denials and Throttled count requests.
	Denials   int64 `json:"denials"`
	Throttled int64 `json:"throttled"`
}
