package differential

import (
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/settings"
	"pandad/tests/harness"
)

type (
	alteredResource   = kmsg.AlterConfigsResponseResource
	describedResource = kmsg.DescribeConfigsResponseResource
	describedSetting  = kmsg.DescribeConfigsResponseResourceConfig
)

func absentAPIs(x *exchange) {
	pairs(x.pandad, x.kafka, func(pandad, kafka *kmsg.ApiVersionsResponse) {
		features := []string{"group.version", "transaction.version"}
		keep(&kafka.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool {
			return x.state.serves(kmsg.Key(api.ApiKey)) || slices.Contains(loginAPIs, kmsg.Key(api.ApiKey))
		})
		keep(&kafka.SupportedFeatures, func(f kmsg.ApiVersionsResponseSupportedFeature) bool { return slices.Contains(features, f.Name) })
		keep(&kafka.FinalizedFeatures, func(f kmsg.ApiVersionsResponseFinalizedFeature) bool { return slices.Contains(features, f.Name) })
		if min(pandad.FinalizedFeaturesEpoch, kafka.FinalizedFeaturesEpoch) >= 0 {
			kafka.FinalizedFeaturesEpoch = pandad.FinalizedFeaturesEpoch
		}
	})
}

func absentGroupSettings(_ *kmsg.DescribeConfigsRequest, pandad, kafka *kmsg.DescribeConfigsResponse) {
	pairs(pandad, kafka, func(_, k *describedResource) {
		if k.ResourceType == kmsg.ConfigResourceTypeGroupConfig {
			keep(&k.Configs, func(c describedSetting) bool { return strings.HasPrefix(c.Name, "consumer.") })
		}
	})
}

func absentLoggers(_ *kmsg.ListConfigResourcesRequest, _, kafka *kmsg.ListConfigResourcesResponse) {
	keep(&kafka.ConfigResources, func(r kmsg.ListConfigResourcesResponseConfigResource) bool {
		return kmsg.ConfigResourceType(r.Type) != kmsg.ConfigResourceTypeBrokerLogger
	})
}

func absentResources(_ *kmsg.DescribeConfigsRequest, pandad, kafka *kmsg.DescribeConfigsResponse) {
	pairs(pandad, kafka, func(p, k *describedResource) {
		absent := k.ResourceType == kmsg.ConfigResourceTypeBrokerLogger || k.ResourceType == kmsg.ConfigResourceTypeClientMetrics
		if absent && p.ErrorCode == kerr.InvalidRequest.Code {
			k.ErrorCode, k.ErrorMessage, k.Configs = p.ErrorCode, p.ErrorMessage, nil
		}
	})
}

func absentCoordinators(q *kmsg.FindCoordinatorRequest, pandad, kafka *kmsg.FindCoordinatorResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.FindCoordinatorResponseCoordinator) {
		if q.CoordinatorType == shareCoordinator && q.Version >= 6 && p.ErrorCode == kerr.CoordinatorNotAvailable.Code {
			k.ErrorCode = p.ErrorCode
		}
	})
}

func absentDeadLetterQueues(x *exchange) {
	pairs(x.pandad, x.kafka, func(p, k *kmsg.IncrementalAlterConfigsResponseResource) {
		if p.ErrorCode == kerr.InvalidConfig.Code && k.ErrorCode == 0 && mentions(x.request, deadLetterSetting) {
			k.ErrorCode, k.ErrorMessage = p.ErrorCode, p.ErrorMessage
		}
	})
}

func absenceBeforeValue(_ *kmsg.IncrementalAlterConfigsRequest, pandad, kafka *kmsg.IncrementalAlterConfigsResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.IncrementalAlterConfigsResponseResource) {
		if p.ErrorCode == kerr.UnknownTopicOrPartition.Code && k.ErrorCode == kerr.InvalidConfig.Code {
			*k = *p
		}
	})
}

func mentions(message any, setting string) (found bool) {
	visit(message, func(f field) { found = found || f.name == "Name" && f.String() == setting })
	return found
}

// fewerProperties compares those that pandad takes at its start, but for what is truly otherwise there.
func fewerProperties(_ *kmsg.DescribeConfigsRequest, pandad, kafka *kmsg.DescribeConfigsResponse) {
	// Kafka describes its authorizer's properties only if they are set, and without their values.
	shared := slices.DeleteFunc(settings.BrokerNames(), func(name string) bool {
		return name == "connection.login.timeout.ms" || name == "super.users" || name == "allow.everyone.if.no.acl.found"
	})
	pairs(pandad, kafka, func(p, k *describedResource) {
		if k.ResourceType != kmsg.ConfigResourceTypeBroker {
			return
		}
		for _, r := range []*describedResource{p, k} {
			keep(&r.Configs, func(c describedSetting) bool { return slices.Contains(shared, c.Name) })
		}
		pairs(p, k, func(p, k *describedSetting) {
			switch k.Name {
			case "group.coordinator.rebalance.protocols": // no streams
				k.Value, k.ConfigSynonyms = p.Value, p.ConfigSynonyms
			case "sasl.enabled.mechanisms": // no Kerberos
				k.Value, k.ConfigSynonyms, k.ReadOnly = p.Value, p.ConfigSynonyms, true
			case "node.id": // has a default
				k.ConfigSynonyms = p.ConfigSynonyms
			case "group.consumer.assignment.interval.ms", "max.connections", "producer.id.expiration.ms",
				"connections.max.reauth.ms", "max.connection.creation.rate", "max.connections.per.ip", "max.connections.per.ip.overrides": // take a restart
				k.ReadOnly = true
			}
		})
	})
}

func noDocumentation(_ *kmsg.DescribeConfigsRequest, _, kafka *kmsg.DescribeConfigsResponse) {
	visit(kafka, func(f field) {
		if f.name == "Documentation" {
			f.SetZero()
		}
	})
}

const minInSync = "min.insync.replicas"

// minInSyncSource takes out the default for all brokers that Kafka's controller sets by itself.
func minInSyncSource(x *exchange) {
	const setByKafka, unset = kmsg.ConfigSourceDynamicDefaultBrokerConfig, kmsg.ConfigSourceDefaultConfig
	pairs(x.pandad, x.kafka, func(_, k *kmsg.CreateTopicsResponseTopicConfig) {
		if k.Name == minInSync && k.Source == int8(setByKafka) {
			k.Source = int8(unset)
		}
	})
	pairs(x.pandad, x.kafka, func(_, k *describedResource) {
		keep(&k.Configs, func(c describedSetting) bool { return c.Name != minInSync || k.ResourceName != "" })
		if i := slices.IndexFunc(k.Configs, func(c describedSetting) bool { return c.Name == minInSync }); i >= 0 {
			c := &k.Configs[i]
			keep(&c.ConfigSynonyms, func(s kmsg.DescribeConfigsResponseResourceConfigConfigSynonym) bool { return s.Source != setByKafka })
			if c.Source == setByKafka {
				c.Source = unset
			}
		}
	})
}

// minInSyncOfBroker covers setting it for one broker, and removing it for all, as AlterConfigs does without naming it.
func minInSyncOfBroker(x *exchange) {
	brokerAlterations(x, func(p, k *alteredResource) {
		if k.ErrorCode == kerr.InvalidConfig.Code && strings.Contains(*k.ErrorMessage, "-level "+minInSync) && p.ErrorCode == 0 {
			*k = *p
		}
	})
}

func unknownProperties(x *exchange) {
	brokerAlterations(x, func(p, k *alteredResource) {
		if p.ErrorCode == kerr.InvalidRequest.Code && strings.Contains(*p.ErrorMessage, `unknown broker property "`+unknownSetting) {
			*k = *p
		}
	})
}

func brokerAlterations(x *exchange, see func(pandad, kafka *alteredResource)) {
	ofBroker := func(p, k *alteredResource) {
		if k.ResourceType == kmsg.ConfigResourceTypeBroker {
			see(p, k)
		}
	}
	pairs(x.pandad, x.kafka, ofBroker)
	pairs(x.pandad, x.kafka, func(p, k *kmsg.IncrementalAlterConfigsResponseResource) {
		ofBroker((*alteredResource)(p), (*alteredResource)(k))
	})
}

// namedErrors lets pandad give any error for a part of a request that Kafka has no name for.
func namedErrors(x *exchange) {
	pairValues(reflect.ValueOf(x.pandad), reflect.ValueOf(x.kafka), func(pandad, kafka reflect.Value) {
		code := kafka.FieldByName("ErrorCode")
		if code.IsValid() && code.Int() == int64(kerr.UnknownServerError.Code) && !pandad.FieldByName("ErrorCode").IsZero() {
			kafka.Set(pandad)
		}
	})
}

func extraMessages(x *exchange) {
	pairValues(reflect.ValueOf(x.pandad), reflect.ValueOf(x.kafka), func(pandad, kafka reflect.Value) {
		code, message := kafka.FieldByName("ErrorCode"), kafka.FieldByName("ErrorMessage")
		if code.IsValid() && code.Int() != 0 && message.IsValid() && !hasText(message) {
			message.Set(pandad.FieldByName("ErrorMessage"))
		}
	})
}

func noMessageOfSuccess(_ *kmsg.FindCoordinatorRequest, pandad, kafka *kmsg.FindCoordinatorResponse) {
	if kafka.ErrorCode == 0 && kafka.ErrorMessage != nil && *kafka.ErrorMessage == "NONE" {
		kafka.ErrorMessage = nil
	}
}

func onlyItsResourceFails(q *kmsg.DescribeConfigsRequest, pandad, kafka *kmsg.DescribeConfigsResponse) {
	unknown := func(r describedResource) bool { return !slices.Contains(resourceTypes, r.ResourceType) }
	if slices.ContainsFunc(kafka.Resources, unknown) {
		pairs(pandad, kafka, func(p, k *describedResource) {
			if !unknown(*k) {
				*k = *p
			}
		})
	}
}

func onlyTheEmptyNameFails(_ *kmsg.DescribeTopicPartitionsRequest, pandad, kafka *kmsg.DescribeTopicPartitionsResponse) {
	if len(pandad.Topics) > 0 && *pandad.Topics[0].Topic == "" && pandad.Topics[0].ErrorCode == kerr.InvalidTopicException.Code &&
		slices.Equal(slices.Compact(harness.ErrorCodes(kafka)), []int16{kerr.UnknownServerError.Code}) {
		*kafka = *pandad
	}
}
