package settings

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
)

// Security holds what a broker is told at its start about who may do what.
type Security struct {
	// LoginOn makes ACLs apply.
	LoginOn bool
	// Superuser may be nil. It is never stored.
	Superuser    *access.User
	SuperUsers   []string // super.users
	AllowIfNoACL bool     // allow.everyone.if.no.acl.found
}

// principals are between semicolons, because a certificate's subject has commas.
var principals = syntax{kmsg.ConfigTypeString, func(text string) (value, string) {
	list := value{text: text}
	for part := range strings.SplitSeq(text, ";") {
		if part = trim(part); part == "" {
			continue
		}
		if name, ok := strings.CutPrefix(part, "User:"); !ok || name == "" || name == access.Wildcard || strings.Contains(name, ",User:") {
			return value{}, "Name each principal, with semicolons between them, as in User:alice;User:bob"
		}
		list.items = append(list.items, part)
	}
	return list, ""
}}

var securityProperties = []definition[Broker]{
	property("allow.everyone.if.no.acl.found", boolean, "false", func(b *Broker, v value) { b.AllowIfNoACL = v.n == 1 }),
	property("super.users", principals, "", func(b *Broker, v value) { b.SuperUsers = v.items }),
}
