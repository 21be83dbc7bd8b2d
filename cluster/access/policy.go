// Package access holds who may do what: ACLs, SCRAM users and quotas.
//
// All of it is immutable, so any thread may read it. A change returns a new value that shares nearly everything with the
// old one, and neither a change nor a lookup takes longer as entries are added.
package access

// Policy is all of it at one moment. A part's pointer changes only when that part does.
type Policy struct {
	ACLs   *ACLs
	Users  *Users
	Quotas *Quotas
}

// NewPolicy returns one in which nothing is stored. superuser may be nil.
func NewPolicy(superuser *User, allowIfNoACL bool) Policy {
	return Policy{&ACLs{allowIfNone: allowIfNoACL}, &Users{superuser: superuser}, &Quotas{}}
}

// Stored reports whether a user or an ACL is stored.
func (p Policy) Stored() bool { return p.ACLs.Len()+p.Users.Len() > 0 }
