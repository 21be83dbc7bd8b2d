package kafka

import (
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/reactor"
)

// AlterConfigs, versions 0 to 2, and IncrementalAlterConfigs, versions 0 and 1. The reply follows the flush,
// and every partition has the new settings by then.

func (s *Server) alterConfigs(op *controlOp, q *kmsg.AlterConfigsRequest) kmsg.Response {
	alterations := make([]cluster.Alteration, len(q.Resources))
	op.compute(func() {
		for i, asked := range q.Resources {
			alterations[i] = cluster.Alteration{Type: asked.ResourceType, Name: asked.ResourceName, FromScratch: true}
			for _, c := range asked.Configs {
				addEdit(&alterations[i], kmsg.IncrementalAlterConfigOpSet, c.Name, c.Value)
			}
		}
	})
	return &kmsg.AlterConfigsResponse{Resources: awaitAlterations[kmsg.AlterConfigsResponseResource](s, op, alterations, q.ValidateOnly)}
}

func (s *Server) incrementalAlterConfigs(op *controlOp, q *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	alterations := make([]cluster.Alteration, len(q.Resources))
	op.compute(func() {
		for i, asked := range q.Resources {
			alterations[i] = cluster.Alteration{Type: asked.ResourceType, Name: asked.ResourceName}
			for _, c := range asked.Configs {
				addEdit(&alterations[i], c.Op, c.Name, c.Value)
			}
		}
	})
	return &kmsg.IncrementalAlterConfigsResponse{Resources: awaitAlterations[kmsg.IncrementalAlterConfigsResponseResource](s, op, alterations, q.ValidateOnly)}
}

func addEdit(a *cluster.Alteration, kind kmsg.IncrementalAlterConfigOp, name string, value *string) {
	edit := cluster.Edit{Name: name, Op: kind}
	switch {
	case a.Refusal != nil:
		return
	case len(a.Edits) == cluster.MaxEdits:
		a.Refusal = cluster.Refuse(kerr.InvalidRequest, "At most %d settings of a resource may change at once.", cluster.MaxEdits)
	case slices.ContainsFunc(a.Edits, func(e cluster.Edit) bool { return e.Name == name }):
		a.Refusal = cluster.Refuse(kerr.InvalidRequest, "The setting %.100q is in the request twice.", name)
	case value != nil:
		edit.Value = *value
	case kind != kmsg.IncrementalAlterConfigOpDelete:
		a.Refusal = cluster.Refuse(kerr.InvalidRequest, "The setting %.100q has a null value.", name)
	}
	a.Edits = append(a.Edits, edit)
}

type alterationResult interface {
	kmsg.AlterConfigsResponseResource | kmsg.IncrementalAlterConfigsResponseResource
}

var duplicateResource = cluster.Refuse(kerr.InvalidRequest, "Each resource must appear at most once.")

func awaitAlterations[R alterationResult](s *Server, op *controlOp, alterations []cluster.Alteration, dryRun bool) (results []R) {
	op.compute(func() {
		type resource struct {
			kind kmsg.ConfigResourceType
			name string
		}
		seen := map[resource]*cluster.Alteration{}
		for i := range alterations {
			a := &alterations[i]
			if earlier := seen[resource{a.Type, a.Name}]; earlier != nil {
				a.Refusal, earlier.Refusal = duplicateResource, duplicateResource
			}
			seen[resource{a.Type, a.Name}] = a
			if a.Refusal == nil {
				a.Refusal = op.mayOnConfig(toAlterConfigs, a.Type, a.Name)
			}
		}
	})
	if slices.ContainsFunc(alterations, func(a cluster.Alteration) bool { return a.Refusal == nil }) {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitAlter(f, alterations, dryRun) })
	}
	op.compute(func() {
		for _, a := range alterations {
			result := kmsg.AlterConfigsResponseResource{ResourceType: a.Type, ResourceName: a.Name}
			result.ErrorCode, result.ErrorMessage = errorOf(a.Refusal)
			if results = append(results, R(result)); a.Refusal == nil && !dryRun {
				op.changed("altered the settings of %v %q: %s", a.Type, a.Name, describeEdits(&a))
			}
		}
	})
	return results
}

// describeEdits may show values, since no setting that can change is a secret.
func describeEdits(a *cluster.Alteration) string {
	var edits []string
	if a.FromScratch {
		edits = append(edits, "DELETE all")
	}
	for _, e := range a.Edits {
		edits = append(edits, fmt.Sprintf("%v %s=%.200s", e.Op, e.Name, e.Value))
	}
	return strings.Join(edits, ", ")
}
