package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/access"
	"pandad/reactor"
)

// DescribeUserScramCredentials and AlterUserScramCredentials, version 0. Unlike Kafka, pandad refuses a credential
// with which nobody could log in.

const (
	minIterations = 4096
	maxIterations = 16384
	maxSalt       = 256
	// maxUserName lets each user be named in an ACL.
	maxUserName = access.MaxName - len("User:")
)

var duplicateUser = cluster.Refuse(kerr.DuplicateResource, "A request may name each user only once. Send one for each mechanism.")

func (s *Server) describeUserCredentials(op *controlOp, q *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	if response.ErrorCode, response.ErrorMessage = errorOf(op.refuseOnCluster(kmsg.ACLOperationDescribe)); response.ErrorCode != 0 {
		refused := []kmsg.DescribeUserSCRAMCredentialsResponseResult{{ErrorCode: response.ErrorCode, ErrorMessage: response.ErrorMessage}}
		op.compute(func() { response.Results = slices.Repeat(refused, len(q.Users)) })
		return response
	}
	users := s.node.Image().Access.Users
	op.awaitLargeTurn()
	op.compute(func() {
		if len(q.Users) == 0 {
			for user := range users.All() {
				response.Results = append(response.Results, describeUser(user.Name, user, nil))
			}
		}
		places := map[string]int{}
		for _, asked := range q.Users {
			if at, seen := places[asked.Name]; seen {
				response.Results[at] = describeUser(asked.Name, nil, duplicateUser)
			} else {
				places[asked.Name] = len(response.Results)
				response.Results = append(response.Results, describeUser(asked.Name, users.Get(asked.Name), nil))
			}
		}
	})
	return response
}

var unknownUser = cluster.Refuse(kerr.ResourceNotFound, "The user has no credentials.")

func describeUser(name string, user *access.User, refusal *cluster.Refusal) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	result := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: name}
	if user == nil {
		result.ErrorCode, result.ErrorMessage = errorOf(cmp.Or(refusal, unknownUser))
		return result
	}
	for mechanism, c := range user.Credentials {
		if c != nil {
			result.CredentialInfos = append(result.CredentialInfos,
				kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{Mechanism: int8(mechanism), Iterations: c.Iterations})
		}
	}
	return result
}

func (s *Server) alterUserCredentials(op *controlOp, q *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	refusal := op.refuseOnCluster(kmsg.ACLOperationAlter)
	var changes []cluster.CredentialChange
	op.compute(func() { changes = credentialChanges(q, refusal) })
	if refusal == nil {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitAlterUsers(f, changes) })
	}
	response := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	op.compute(func() {
		for _, c := range changes {
			result := kmsg.AlterUserSCRAMCredentialsResponseResult{User: c.User}
			switch result.ErrorCode, result.ErrorMessage = errorOf(c.Refusal); {
			case c.Refusal != nil:
			case c.Credential == nil:
				op.changed("deleted the %v credential of the user %q", c.Mechanism, c.User)
			default:
				op.changed("set the %v credential of the user %q", c.Mechanism, c.User)
			}
			response.Results = append(response.Results, result)
		}
	})
	return response
}

// credentialChanges returns one for each user that is named, all with the refusal if there is one.
func credentialChanges(q *kmsg.AlterUserSCRAMCredentialsRequest, refusal *cluster.Refusal) (changes []cluster.CredentialChange) {
	places := map[string]int{}
	add := func(c cluster.CredentialChange) {
		if at, seen := places[c.User]; seen {
			changes[at].Refusal = cmp.Or(changes[at].Refusal, duplicateUser)
		} else {
			places[c.User], changes = len(changes), append(changes, c)
		}
	}
	start := func(user string, mechanism int8) cluster.CredentialChange {
		m := access.Mechanism(mechanism)
		return cluster.CredentialChange{User: user, Mechanism: m, Refusal: cmp.Or(refusal, checkUser(user, m))}
	}
	for _, d := range q.Deletions {
		add(start(d.Name, d.Mechanism))
	}
	for _, u := range q.Upsertions {
		c := start(u.Name, u.Mechanism)
		if c.Refusal == nil {
			c.Credential, c.Refusal = newCredential(&u)
		}
		add(c)
	}
	return changes
}

func checkUser(name string, m access.Mechanism) *cluster.Refusal {
	switch {
	case name == "" || len(name) > maxUserName:
		return cluster.Refuse(kerr.UnacceptableCredential, "A user's name must have 1 to %d bytes.", maxUserName)
	case !m.Known():
		return cluster.Refuse(kerr.UnsupportedSaslMechanism, "The mechanism %d is neither 1 (%v) nor 2 (%v).", int8(m), access.SHA256, access.SHA512)
	}
	return nil
}

func newCredential(u *kmsg.AlterUserSCRAMCredentialsRequestUpsertion) (*access.Credential, *cluster.Refusal) {
	m := access.Mechanism(u.Mechanism)
	switch size := m.New().Size(); {
	case u.Iterations < minIterations || u.Iterations > maxIterations:
		return nil, cluster.Refuse(kerr.UnacceptableCredential, "A credential needs %d to %d iterations, not %d.", minIterations, maxIterations, u.Iterations)
	case len(u.Salt) == 0 || len(u.Salt) > maxSalt:
		return nil, cluster.Refuse(kerr.UnacceptableCredential, "A salt must have 1 to %d bytes, not %d.", maxSalt, len(u.Salt))
	case len(u.SaltedPassword) != size:
		return nil, cluster.Refuse(kerr.UnacceptableCredential, "A salted password for %v has %d bytes, not %d.", m, size, len(u.SaltedPassword))
	}
	return access.NewCredential(m, u.Salt, u.SaltedPassword, u.Iterations), nil
}
