package kafka

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/access"
	"pandad/reactor"
)

// AlterClientQuotas, versions 0 and 1. Only the quotas that pandad enforces can be set, and an ip is never a host name.

// entityType is a part of an entity, by its name in the protocol.
type entityType struct {
	name string
	of   func(*access.Entity) *access.Part
}

var entityTypes = []entityType{
	{"user", func(e *access.Entity) *access.Part { return &e.User }},
	{"client-id", func(e *access.Entity) *access.Part { return &e.Client }},
	{"ip", func(e *access.Entity) *access.Part { return &e.IP }},
}

// partOf returns nil for an unknown type.
func partOf(e *access.Entity, kind string) *access.Part {
	if at := slices.IndexFunc(entityTypes, func(t entityType) bool { return t.name == kind }); at >= 0 {
		return entityTypes[at].of(e)
	}
	return nil
}

// quotaKey is a rate, by its name in the protocol.
type quotaKey struct {
	name  string
	forIP bool
	most  float64
	of    func(*access.Quota) *float64
}

var quotaKeys = []quotaKey{
	{"producer_byte_rate", false, math.MaxInt64, func(q *access.Quota) *float64 { return &q.Bytes[access.Produce] }},
	{"consumer_byte_rate", false, math.MaxInt64, func(q *access.Quota) *float64 { return &q.Bytes[access.Fetch] }},
	{"connection_creation_rate", true, math.MaxInt32, func(q *access.Quota) *float64 { return &q.Connections }},
}

// findQuotaKey returns nil if the entity has no such rate.
func findQuotaKey(e access.Entity, name string) *quotaKey {
	if at := slices.IndexFunc(quotaKeys, func(k quotaKey) bool { return k.name == name && k.forIP == (e.IP.Scope != access.Absent) }); at >= 0 {
		return &quotaKeys[at]
	}
	return nil
}

var duplicateEntity = cluster.Refuse(kerr.InvalidRequest, "Each entity must appear at most once.")

func (s *Server) alterClientQuotas(op *controlOp, q *kmsg.AlterClientQuotasRequest) kmsg.Response {
	refusal := op.refuseOnCluster(kmsg.ACLOperationAlterConfigs)
	var changes []cluster.QuotaChange
	op.compute(func() {
		changes = make([]cluster.QuotaChange, len(q.Entries))
		seen := map[access.Entity]*cluster.QuotaChange{}
		for i, entry := range q.Entries {
			c := &changes[i]
			if c.Entity, c.Refusal = readEntity(entry.Entity); c.Refusal == nil {
				c.Edit, c.Refusal = readQuotaEdits(c.Entity, entry.Ops)
				if earlier := seen[c.Canonical()]; earlier != nil {
					c.Refusal, earlier.Refusal = duplicateEntity, cmp.Or(refusal, duplicateEntity)
				}
				seen[c.Canonical()] = c
			}
			c.Refusal = cmp.Or(refusal, c.Refusal)
		}
	})
	if refusal == nil {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitAlterQuotas(f, changes, q.ValidateOnly) })
	}
	response := kmsg.NewPtrAlterClientQuotasResponse()
	op.compute(func() {
		for i, entry := range q.Entries {
			var result kmsg.AlterClientQuotasResponseEntry
			for _, part := range entry.Entity {
				result.Entity = append(result.Entity, kmsg.AlterClientQuotasResponseEntryEntity(part))
			}
			if result.ErrorCode, result.ErrorMessage = errorOf(changes[i].Refusal); result.ErrorCode == 0 && !q.ValidateOnly {
				op.changed("altered the quota of %s", quotaChangeText(&entry))
			}
			response.Entries = append(response.Entries, result)
		}
	})
	return response
}

func readEntity(parts []kmsg.AlterClientQuotasRequestEntryEntity) (e access.Entity, _ *cluster.Refusal) {
	for _, given := range parts {
		switch part := partOf(&e, given.Type); {
		case part == nil || part.Scope != access.Absent:
			return e, cluster.Refuse(kerr.InvalidRequest, "The entity type %.100q is given twice, or is not user, client-id or ip.", given.Type)
		case given.Name == nil:
			part.Scope = access.Default
		case *given.Name == "" || len(*given.Name) > access.MaxName:
			return e, cluster.Refuse(kerr.InvalidRequest, "The %s must have 1 to %d bytes, or be null for the default.", given.Type, access.MaxName)
		default:
			part.Scope, part.Name = access.Named, *given.Name
		}
	}
	if len(parts) == 0 || len(parts) > 1 && e.IP.Scope != access.Absent {
		return e, cluster.Refuse(kerr.InvalidRequest, "An entity is an ip alone, or else a user, a client-id or both.")
	}
	if _, err := netip.ParseAddr(e.IP.Name); err != nil && e.IP.Scope == access.Named {
		return e, cluster.Refuse(kerr.InvalidRequest, "The ip %.100q is not an address like 10.0.0.1.", e.IP.Name)
	}
	return e, nil
}

// readQuotaEdits lets any key be removed, as Kafka does.
func readQuotaEdits(e access.Entity, edits []kmsg.AlterClientQuotasRequestEntryOp) (func(*access.Quota), *cluster.Refusal) {
	seen, rates := map[string]bool{}, map[*quotaKey]float64{}
	for _, edit := range edits {
		switch key := findQuotaKey(e, edit.Key); {
		case seen[edit.Key]:
			return nil, cluster.Refuse(kerr.InvalidRequest, "The quota %.100q is given twice.", edit.Key)
		case key == nil && edit.Remove:
		case key == nil:
			return nil, cluster.Refuse(kerr.InvalidRequest, "pandad does not enforce %.100q for this entity. Users and clients take "+
				"producer_byte_rate and consumer_byte_rate, and an ip takes connection_creation_rate.", edit.Key)
		case edit.Remove:
			rates[key] = 0
		case edit.Value < 1 || edit.Value > key.most || edit.Value != math.Trunc(edit.Value):
			return nil, cluster.Refuse(kerr.InvalidRequest, "The %s must be a whole number from 1 to %.0f, not %v. Delete it to lift the limit.", key.name, key.most, edit.Value)
		default:
			rates[key] = edit.Value
		}
		seen[edit.Key] = true
	}
	return func(q *access.Quota) {
		for key, rate := range rates { //nolint:gocritic // each key has its own field
			*key.of(q) = rate
		}
	}, nil
}

// quotaChangeText is like: user "alice" client-id default: producer_byte_rate=1000
func quotaChangeText(entry *kmsg.AlterClientQuotasRequestEntry) string {
	var entity, edits []string
	for _, part := range entry.Entity {
		if part.Name == nil {
			entity = append(entity, part.Type+" default")
		} else {
			entity = append(entity, fmt.Sprintf("%s %q", part.Type, *part.Name))
		}
	}
	for _, edit := range entry.Ops {
		if !edit.Remove {
			edits = append(edits, fmt.Sprintf("%s=%.0f", edit.Key, edit.Value))
		} else if slices.ContainsFunc(quotaKeys, func(k quotaKey) bool { return k.name == edit.Key }) {
			edits = append(edits, "no "+edit.Key)
		}
	}
	return strings.Join(entity, " ") + ": " + strings.Join(edits, ", ")
}
