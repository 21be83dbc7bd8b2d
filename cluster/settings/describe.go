package settings

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entry is one setting in effect. Its synonyms are all the values that could give it, strongest first.
type Entry = kmsg.DescribeConfigsResponseResourceConfig

type synonym = kmsg.DescribeConfigsResponseResourceConfigConfigSynonym

func newEntry(name string, kind kmsg.ConfigType, text *string, synonyms []synonym) Entry {
	entry := Entry{Name: name, Value: text, ConfigType: kind, ConfigSynonyms: synonyms, Source: kmsg.ConfigSourceDefaultConfig}
	if len(synonyms) > 0 {
		entry.Source = synonyms[0].Source
	}
	return entry
}

// synonyms lists what gives the first of some broker properties, which are strongest first.
func (b *Broker) synonyms(names []string) (all []synonym) {
	for i, layer := range b.layers {
		for _, name := range names {
			if text, given := layer.Get(name); given {
				all = append(all, synonym{Name: name, Value: &text, Source: layerSources[i]})
			}
		}
	}
	for _, name := range names {
		if text := brokerProperties.find(name).fallback; text != none {
			all = append(all, synonym{Name: name, Value: &text, Source: kmsg.ConfigSourceDefaultConfig})
		}
	}
	// As in Kafka, the list is empty unless the strongest property has a value.
	first := slices.IndexFunc(all, func(s synonym) bool { return s.Name == names[0] })
	if first < 0 {
		return nil
	}
	return all[first:]
}

func (t table[T]) describe(b *Broker, overrides Overrides, source kmsg.ConfigSource) []Entry {
	entries := make([]Entry, 0, len(t))
	for i := range t {
		d := &t[i]
		v, known := d.inherited(b)
		synonyms := b.synonyms(d.inherits)
		if text, given := overrides.Get(d.name); given {
			v, known = d.given(text)
			synonyms = slices.Insert(synonyms, 0, synonym{Name: d.name, Value: new(v.text), Source: source})
		}
		if known {
			entries = append(entries, newEntry(d.name, d.syntax.kind, new(v.text), synonyms))
		}
	}
	return entries
}

// DescribeTopic lists, by name, the settings of a topic with these overrides.
func (b *Broker) DescribeTopic(overrides Overrides) []Entry {
	return topicSettings.describe(b, overrides, kmsg.ConfigSourceDynamicTopicConfig)
}

// DescribeGroup lists, by name, the settings of a group with these overrides.
func (b *Broker) DescribeGroup(overrides Overrides) []Entry {
	return groupSettings.describe(b, overrides, kmsg.ConfigSourceGroupConfig)
}

// Describe lists the broker's properties.
func (b *Broker) Describe() (entries []Entry) {
	for i := range brokerProperties {
		d := &brokerProperties[i]
		entry := newEntry(d.name, d.syntax.kind, nil, b.synonyms(weakerNames(d.name)))
		if v, ok := d.given(b.text(d)); ok {
			entry.Value = &v.text
		} else if slices.Contains(tuning, d.name) {
			continue
		}
		entry.ReadOnly = !d.dynamic
		entries = append(entries, entry)
	}
	// Tools look for these two, which pandad takes in another form.
	for _, fact := range []Entry{
		newEntry("broker.id", kmsg.ConfigTypeInt, new(strconv.Itoa(int(b.NodeID))), nil), newEntry("log.dirs", kmsg.ConfigTypeList, &b.DataDir, nil),
	} {
		fact.ReadOnly, fact.Source = true, kmsg.ConfigSourceStaticBrokerConfig
		entries = append(entries, fact)
	}
	return entries
}

// weakerNames returns a property's name, and those of the properties that stand in for it.
func weakerNames(name string) []string {
	for i := range topicSettings {
		if at := slices.Index(topicSettings[i].inherits, name); at >= 0 {
			return topicSettings[i].inherits[at:]
		}
	}
	return []string{name}
}

// DescribeCluster lists the properties that were changed for all brokers.
func (b *Broker) DescribeCluster() (entries []Entry) {
	for _, s := range b.layers[clusterLayer] {
		given := synonym{Name: s.Name, Value: &s.Value, Source: layerSources[clusterLayer]}
		entries = append(entries, newEntry(s.Name, brokerProperties.find(s.Name).syntax.kind, given.Value, []synonym{given}))
	}
	return entries
}
