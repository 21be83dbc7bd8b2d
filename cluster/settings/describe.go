package settings

// Source says where a value comes from. The numbers are Kafka's ConfigSource.
type Source int8

// The sources of a topic's settings, strongest first.
const (
	SourceTopic        Source = 1
	SourceStaticBroker Source = 4
	SourceDefault      Source = 5
)

// Entry is one effective setting of a topic.
type Entry struct {
	Name, Value string
	Source      Source
}

// DescribeTopic lists, sorted by name, the settings in effect for a topic with
// these overrides. An override that Topic.Set refuses is not in effect, and
// tuning that means nothing to pandad is left out.
func (b *Broker) DescribeTopic(overrides map[string]string) []Entry {
	effective := b.Topic
	var entries []Entry
	for i := range topicSettings {
		s := &topicSettings[i]
		entry := Entry{Name: s.name, Value: s.fixed, Source: SourceDefault}
		if value, ok := overrides[s.name]; ok && s.set(&effective, s.name, value) == nil {
			entry.Source = SourceTopic
		} else if b.topicDefaultGiven[i] {
			entry.Source = SourceStaticBroker
		}
		if s.get != nil {
			entry.Value = s.get(&effective)
		}
		if entry.Value != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}
