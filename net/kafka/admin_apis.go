package kafka

func adminAPIs() []api { return nil }
