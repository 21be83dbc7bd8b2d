package access

import (
	"iter"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Filter selects ACLs. A nil text, like Any, matches all.
type Filter struct {
	Name, Principal, Host *string
	Type                  kmsg.ACLResourceType
	// Pattern may also be Match: all ACLs that apply to Name.
	Pattern    kmsg.ACLResourcePatternType
	Operation  kmsg.ACLOperation
	Permission kmsg.ACLPermissionType
}

// Known reports whether each of the filter's numbers means something.
func (f *Filter) Known() bool {
	return f.Type > 0 && f.Type < resourceTypes && f.Pattern > 0 && f.Pattern <= kmsg.ACLResourcePatternTypePrefixed &&
		f.Operation > 0 && f.Operation <= twoPhaseCommit && f.Permission > 0 && f.Permission <= kmsg.ACLPermissionTypeAllow
}

// Everything matches all ACLs.
var Everything = Filter{
	Type: kmsg.ACLResourceTypeAny, Pattern: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, Permission: kmsg.ACLPermissionTypeAny,
}

// Matches reports whether the filter selects an ACL.
func (f *Filter) Matches(a *ACL) bool {
	return (f.Type == kmsg.ACLResourceTypeAny || f.Type == a.Type) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == a.Permission) &&
		admits(f.Principal, a.Principal) && admits(f.Host, a.Host) && f.matchesName(a)
}

func admits(wanted *string, text string) bool { return wanted == nil || *wanted == text }

func (f *Filter) matchesName(a *ACL) bool {
	if f.Pattern != kmsg.ACLResourcePatternTypeMatch {
		return (f.Pattern == kmsg.ACLResourcePatternTypeAny || f.Pattern == a.Pattern) && admits(f.Name, a.Name)
	}
	name, prefix := a.reach()
	return admits(f.Name, name) || prefix && strings.HasPrefix(*f.Name, name)
}

// Candidates returns the ACLs that a filter may match, those of each resource together. They are few if the filter has a
// name and a principal, and all of the type if it has no name.
func (s *ACLs) Candidates(f *Filter) iter.Seq[*ACL] {
	return func(yield func(*ACL) bool) {
		visit := func(e *entries) bool {
			if f.Name != nil && f.Principal != nil {
				e = e.under(*f.Principal)
			}
			return e.all(yield)
		}
		for kind, x := range s.byType {
			if x != nil && (f.Type == kmsg.ACLResourceTypeAny || int(f.Type) == kind) && !x.eachResource(f.Name, visit) {
				return
			}
		}
	}
}

// eachResource visits those whose ACLs apply to name, or all for nil. It reports whether it got to the end.
func (x *index) eachResource(name *string, visit func(*entries) bool) bool {
	if name == nil {
		return x.literal.all(visit) && x.prefixed.all(visit)
	}
	for at := x.prefixed.first(*name); at != nil; at = at.next(*name) {
		if !visit(at.value) {
			return false
		}
	}
	return visit(x.literal.get(*name))
}
