package schemas

import (
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"pandad/tests/harness/check"
)

func TestEachFormatEvolvesWithReferences(t *testing.T) {
	t.Parallel()
	registry := registryOf(t, start(t))
	for _, f := range formats {
		t.Run(f.kind.String(), func(t *testing.T) {
			ctx, subject := t.Context(), "person-"+f.kind.String()
			_, err := registry.CreateSchema(ctx, subject, sr.Schema{Type: f.kind, Schema: f.person})
			refusal(t, err, http.StatusUnprocessableEntity)

			person, _ := f.register(t, registry, subject)
			fetched, err := registry.SchemaByID(ctx, person.ID)
			check.NoError(t, err)
			check.Equal(t, "type", fetched.Type, f.kind)
			check.Equal(t, "references", fetched.References, f.personWithAge(f.age).References)
			found, err := registry.LookupSchema(ctx, subject, fetched)
			check.NoError(t, err)
			check.Equal(t, "id of what was fetched", found.ID, person.ID)
			check.Equal(t, "id under another subject", register(t, registry, subject+"-too", fetched).ID, person.ID)

			users, err := registry.SchemaReferences(ctx, f.addressSubject(), 1)
			check.NoError(t, err)
			check.Equal(t, "id of the address's user", users[0].ID, person.ID)
			_, err = registry.DeleteSubject(ctx, f.addressSubject(), sr.SoftDelete)
			refusal(t, err, http.StatusUnprocessableEntity)

			_, err = registry.CreateSchema(ctx, subject, f.personWithAge(f.incompatibleAge))
			if message := refusal(t, err, http.StatusConflict); !strings.Contains(message, "age:") {
				t.Errorf("the field is not named in %q", message)
			}
			check.Equal(t, "next version", register(t, registry, subject, f.personWithAge(f.compatibleAge)).Version, 2)
		})
	}
}
