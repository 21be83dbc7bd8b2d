package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"pandad/schema/catalog"
	"pandad/schema/catalog/catalogtest"
	"pandad/tests/harness/check"
)

// numbered schemas differ, and are compatible with each other.
func numbered(subject string, n int) catalog.Proposal {
	text := fmt.Sprintf(`{"type":"record","name":"R","fields":[{"name":"f%d","type":"int","default":0}]}`, n)
	return catalog.Proposal{Subject: subject, Text: text}
}

func register(t testing.TB, c *catalog.Catalog, p catalog.Proposal) *catalog.Version {
	t.Helper()
	version, _, err := c.Register(t.Context(), p)
	check.NoError(t, err)
	return version
}

func purge(t testing.TB, c *catalog.Catalog, subject string) {
	t.Helper()
	for _, permanent := range []bool{false, true} {
		_, err := c.DeleteSubject(t.Context(), subject, permanent)
		check.NoError(t, err)
	}
}

func codeOf(err error) catalog.Code {
	if refusal, ok := errors.AsType[*catalog.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// state is all that can be seen of a catalog that has caught up.
func state(t testing.TB, c *catalog.Catalog) (lines []string) {
	t.Helper()
	check.NoError(t, c.Sync(t.Context()))
	v := c.View()
	for subject := range v.Subjects("", catalog.All) {
		versions, _ := v.Versions(subject, catalog.All)
		for _, version := range versions {
			lines = append(lines, fmt.Sprintf("%s/%d id=%d deleted=%v", subject, version.Number, version.ID, version.Deleted))
			check.Equal(t, "Has", v.Has(subject, version.ID), true)
		}
	}
	for _, subject := range []string{"", "a", "b"} {
		if config, own := v.Config(subject); own {
			lines = append(lines, fmt.Sprintf("config %s=%s", subject, config.Level))
		}
		if mode, own := v.Mode(subject); own {
			lines = append(lines, fmt.Sprintf("mode %s=%s", subject, mode))
		}
	}
	return append(lines, fmt.Sprint("highest ", v.HighestID()))
}

func TestIDsAndVersionsAreUniqueAcrossBrokers(t *testing.T) {
	const brokers, each = 3, 20
	var log catalogtest.Log
	var group sync.WaitGroup
	var got [brokers * each]*catalog.Version
	var shared [brokers * each]int32
	for broker := range brokers {
		c := log.Link().Open(t)
		for i := broker * each; i < (broker+1)*each; i++ {
			group.Go(func() {
				got[i], shared[i] = register(t, c, numbered("a", i)), register(t, c, numbered("b", 1000)).ID
			})
		}
	}
	group.Wait()
	ids, numbers := map[int32]bool{shared[0]: true}, map[int32]bool{}
	for i, version := range got {
		ids[version.ID], numbers[version.Number] = true, true
		check.Equal(t, "the id of one schema", shared[i], shared[0])
	}
	check.Equal(t, "ids", len(ids), len(got)+1)
	check.Equal(t, "versions", len(numbers), len(got))
	check.Len(t, log.Records(), len(got)+1)
}

func TestCompactionChangesNothing(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		var log catalogtest.Log
		c, ctx := log.Link().Open(t), t.Context()
		defer c.Close()
		meanings := map[int32]string{}
		for range rapid.IntRange(1, 40).Draw(r, "steps") {
			subject, n, flag := rapid.SampledFrom([]string{"a", "b"}).Draw(r, "subject"), rapid.IntRange(1, 4).Draw(r, "n"), rapid.Bool().Draw(r, "flag")
			var err error
			switch rapid.IntRange(0, 9).Draw(r, "action") {
			case 0, 1:
				_, err = c.DeleteVersion(ctx, subject, int32(n), flag)
			case 2, 3:
				_, err = c.DeleteSubject(ctx, subject, flag)
			case 4:
				err = c.SetConfig(ctx, subject, catalog.Config{Level: "FULL"})
			case 5:
				log.Compact()
				fresh := log.Link().Open(t)
				if got, want := fmt.Sprint(state(t, fresh)), fmt.Sprint(state(t, c)); got != want {
					r.Fatalf("after compaction %s, before %s", got, want)
				}
				c.Close()
				c = fresh
			default:
				version := register(t, c, numbered(subject, n))
				if old, used := meanings[version.ID]; used && old != version.Text {
					r.Fatalf("the id %d was used again", version.ID)
				}
				meanings[version.ID] = version.Text
			}
			if err != nil && codeOf(err)/100 != 404 {
				r.Fatal(err)
			}
		}
	})
}

func TestAFollowerThatMissedTombstonesForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log catalogtest.Log
		link := log.Link()
		writer, away := log.Link().Open(t), link.Open(t)
		register(t, writer, numbered("a", 1))
		register(t, writer, numbered("b", 2))
		check.Len(t, state(t, away), 3)
		link.Cut(true)
		purge(t, writer, "b")
		log.Compact()
		link.Cut(false)
		check.Equal(t, "state", state(t, away), []string{"a/1 id=1 deleted=false", "highest 2"})
		check.Equal(t, "the next id", register(t, away, numbered("b", 2)).ID, 3)
	})
}

func TestCompactionDuringTheFirstRead(t *testing.T) {
	var log catalogtest.Log
	writer := log.Link().Open(t)
	register(t, writer, numbered("b", 0))
	for n := range 20 {
		register(t, writer, numbered("a", n+1))
	}
	purge(t, writer, "b")
	link := log.Link()
	link.BeforeRead = func(from int64) {
		if from > 0 {
			log.Compact()
		}
	}
	check.Equal(t, "state", state(t, link.Open(t)), state(t, writer))
}

func TestATopicThatIsMadeAgainStartsAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log catalogtest.Log
		c := log.Link().Open(t)
		register(t, c, numbered("a", 1))
		register(t, c, numbered("a", 2))
		synctest.Wait()
		log.Delete()
		log.Put(`{"keytype":"MODE","subject":"b","magic":0}`, `{"mode":"IMPORT"}`)
		check.Equal(t, "state", state(t, c), []string{"mode b=IMPORT", "highest 0"})
	})
}

func TestSyncsShareAQuestionButNeverAnOldOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log catalogtest.Log
		var asked atomic.Int32
		answer, link := make(chan struct{}), log.Link()
		link.BeforeEnd = func() {
			asked.Add(1)
			<-answer
		}
		c := link.Open(t)
		var group sync.WaitGroup
		for range 50 {
			group.Go(func() { check.NoError(t, c.Sync(t.Context())) })
			synctest.Wait()
		}
		close(answer)
		group.Wait()
		check.Equal(t, "questions", asked.Load(), 2)
	})
}

func TestATopicOfAnotherRegistry(t *testing.T) {
	var log catalogtest.Log
	version := func(subject string, number, id int, rest string) {
		log.Put(fmt.Sprintf(`{"keytype":"SCHEMA","subject":%q,"version":%d,"magic":1}`, subject, number),
			fmt.Sprintf(`{"subject":%q,"version":%d,"id":%d,%s}`, subject, number, id, rest))
	}
	log.Put(`{"keytype":"NOOP","magic":0}`, "")
	version("a", 1, 11, `"guid":"x","schema":"\"int\"","deleted":false`)
	version("a", 2, 12, `"schema":"\"long\"","deleted":false`)
	log.Put(`{"keytype":"DELETE_SUBJECT","subject":"a","magic":0}`, `{"subject":"a","version":3}`)
	version("a", 3, 13, `"schemaType":"AVRO","references":[],"schema":"{ \"type\" : \"array\", \"items\" : \"int\" }","deleted":false`)
	version(":.other:a", 1, 11, `"schema":"\"bytes\""`)
	version("broken", 1, 14, `"schema":7`)
	log.Put("\xff not JSON", "x")
	log.Put(`{"keytype":"CONTEXT","tenant":"default","context":".other","magic":0}`, `{}`)
	log.Put(`{"keytype":"CONFIG","subject":null,"magic":0}`, `{"compatibilityLevel":"FULL"}`)
	log.Put(`{"keytype":"MODE","subject":"a","magic":0}`, `{"subject":"a","mode":"READONLY"}`)
	log.Put(`{"keytype":"SCHEMA","subject":"b","version":1,"magic":1,"seq":9,"node":0}`, `{"subject":"b","version":1,"id":20,"schema":"\"null\"","deleted":false}`)

	c := log.Link().Open(t)
	want := []string{"a/1 id=11 deleted=true", "a/2 id=12 deleted=true", "a/3 id=13 deleted=false", "config =FULL", "mode a=READONLY", "highest 20"}
	check.Len(t, state(t, c), len(want)+1)
	check.Equal(t, "a text in another layout", register(t, c, catalog.Proposal{Subject: "a", Text: `{"type":"array","items":"int"}`}).ID, 13)
	purge(t, c, "b")
	log.Compact()
	check.Equal(t, "state", state(t, log.Link().Open(t)), want)
}

func TestTheRecordsThatAreWritten(t *testing.T) {
	var log catalogtest.Log
	c := log.Link().Open(t)
	register(t, c, catalog.Proposal{Subject: "a", Format: "AVRO", Text: ` "int" `})
	check.NoError(t, c.SetConfig(t.Context(), "", catalog.Config{Level: "FULL"}))
	_, err := c.DeleteSubject(t.Context(), "a", false)
	check.NoError(t, err)
	check.NoError(t, c.SetMode(t.Context(), "a", catalog.Import, false))
	var got []string
	for _, record := range log.Records() {
		got = append(got, string(record.Key)+" "+string(record.Value))
	}
	check.Equal(t, "records", got, []string{
		`{"keytype":"SCHEMA","subject":"a","version":1,"magic":1} {"subject":"a","version":1,"id":1,"schema":"\"int\"","deleted":false}`,
		`{"keytype":"CONFIG","subject":null,"magic":0} {"compatibilityLevel":"FULL"}`,
		`{"keytype":"DELETE_SUBJECT","subject":"a","magic":0} {"subject":"a","version":1}`,
		`{"keytype":"MODE","subject":"a","magic":0} {"mode":"IMPORT"}`,
	})
}

func TestALongSubjectIsPurgedInBatches(t *testing.T) {
	var log catalogtest.Log
	subject := strings.Repeat(`"`, 512)
	for n := 1; n <= 1100; n++ {
		log.Put(fmt.Sprintf(`{"keytype":"SCHEMA","subject":%q,"version":%d,"magic":1}`, subject, n), fmt.Sprintf(`{"subject":%q,"version":%d,"id":%[2]d,"schema":"x"}`, subject, n))
	}
	c := log.Link().Open(t)
	check.NoError(t, c.Sync(t.Context()))
	v := c.View()
	check.Equal(t, "allocations of Has", testing.AllocsPerRun(100, func() { v.Has(subject, 700) }), 0)
	purge(t, c, subject)
	log.Compact()
	check.Len(t, log.Records(), 1)
	check.Equal(t, "Has, before and after", []bool{v.Has(subject, 700), v.Has(subject, 1101), v.Has("a", 700), c.View().Has(subject, 700)}, []bool{true, false, false, false})
}

func TestCompiledIsCachedByContent(t *testing.T) {
	var log catalogtest.Log
	c := log.Link().Open(t)
	id := register(t, c, catalog.Proposal{Subject: "a", Text: `"null"`}).ID
	first, err := c.Compiled(id)
	check.NoError(t, err)
	again, _ := c.Compiled(id)
	check.Equal(t, "cached", first == again, true)
	purge(t, c, "a")
	_, err = c.Compiled(id)
	check.Equal(t, "once deleted", codeOf(err), catalog.SchemaNotFound)
	check.NoError(t, c.SetMode(t.Context(), "a", catalog.Import, false))
	register(t, c, catalog.Proposal{Subject: "a", ID: id, Text: `"int"`})
	imported, err := c.Compiled(id)
	check.NoError(t, err)
	check.Equal(t, "once imported", imported.Canonical(), `"int"`)
}

func TestEachLevel(t *testing.T) {
	// Each case has two versions, and a third that fails in one way only.
	const text, number, none = `{"name":"f","type":"string","default":""}`, `{"name":"f","type":"int","default":0}`, ``
	const required = `{"name":"f","type":"int"}`
	for _, c := range []struct {
		name      string
		fields    [3]string
		refusedBy string
	}{
		{"an optional field is added", [3]string{none, none, number}, ""},
		{"a required field is added", [3]string{none, none, required}, "BACKWARD BACKWARD_TRANSITIVE FULL FULL_TRANSITIVE"},
		{"a required field is removed", [3]string{required, required, none}, "FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE"},
		{"a field becomes required", [3]string{none, number, required}, "BACKWARD_TRANSITIVE FULL_TRANSITIVE"},
		{"a field is removed in two steps", [3]string{required, number, none}, "FORWARD_TRANSITIVE FULL_TRANSITIVE"},
		{"a field returns with another type", [3]string{text, none, number}, "BACKWARD_TRANSITIVE FORWARD_TRANSITIVE FULL_TRANSITIVE"},
	} {
		var log catalogtest.Log
		registry := log.Link().Open(t)
		var refusedBy []string
		for level := range strings.FieldsSeq("NONE BACKWARD BACKWARD_TRANSITIVE FORWARD FORWARD_TRANSITIVE FULL FULL_TRANSITIVE") {
			check.NoError(t, registry.SetConfig(t.Context(), level, catalog.Config{Level: catalog.Level(level)}))
			var err error
			for _, field := range c.fields {
				check.NoError(t, err)
				_, _, err = registry.Register(t.Context(), catalog.Proposal{Subject: level, Text: `{"type":"record","name":"R","fields":[` + field + `]}`})
			}
			if err != nil {
				refusedBy = append(refusedBy, level)
				check.Equal(t, err.Error(), codeOf(err) == catalog.Incompatible && strings.Contains(err.Error(), "field f: "), true)
			}
		}
		check.Equal(t, c.name, strings.Join(refusedBy, " "), c.refusedBy)
	}
}

func TestAnEndlessChainOfReferencesIsRefused(t *testing.T) {
	var log catalogtest.Log
	for n := 1; n <= 300; n++ {
		log.Put(fmt.Sprintf(`{"keytype":"SCHEMA","subject":"a","version":%d,"magic":1}`, n),
			fmt.Sprintf(`{"subject":"a","version":%d,"id":%[1]d,"references":[{"name":"n","subject":"a","version":%d}],"schema":"x"}`, n, max(1, n-1)))
	}
	c := log.Link().Open(t)
	check.NoError(t, c.Sync(t.Context()))
	for id, want := range map[int32]catalog.Code{2: catalog.InvalidSchema, 300: catalog.TooLarge} {
		_, err := c.Compiled(id)
		check.Equal(t, err.Error(), codeOf(err), want)
	}
}

func TestSyncEndsWithTheCatalog(t *testing.T) {
	c := new(catalogtest.Log).Link().Open(t)
	c.Close()
	check.Equal(t, "failed", c.Sync(context.WithoutCancel(t.Context())) != nil, true)
}
