package avro

import (
	"fmt"
	"slices"

	"pandad/schema"
)

const (
	maxProblems = 100
	// maxSteps bounds a comparison. Two versions of a schema take about a step for each field and symbol,
	// but aliases can make every type of one meet every type of the other.
	maxSteps = 2 << 20
)

// CannotRead applies the specification's schema resolution to all that writer can write.
// A fault in a named type is reported once, on the shortest way to it.
func (c *compiled) CannotRead(writer schema.Schema) []schema.Problem {
	other, ok := writer.(*compiled)
	if !ok {
		return []schema.Problem{{Reason: "the writer's schema is not Avro"}}
	}
	r := resolution{met: map[[2]*node]bool{}, unions: map[*node]map[branchKey]*node{}}
	r.compare(c.root, other.root, nil)
	for i := 0; i < len(r.records) && !r.stopped(); i++ {
		r.compareFields(r.records[i])
	}
	if r.steps > maxSteps {
		return append(r.problems, schema.Problem{Reason: fmt.Sprintf("the schemas take over %d steps to compare: use fewer aliases", maxSteps)})
	}
	return r.problems
}

// resolution never backtracks, since a union's branch is chosen by kind and name alone. So it can compare each pair
// of named types once, which also ends recursion.
type resolution struct {
	met      map[[2]*node]bool
	records  []recordPair // a queue
	unions   map[*node]map[branchKey]*node
	problems []schema.Problem
	steps    int
}

type recordPair struct {
	reader, writer *node
	path           *path
}

type path struct {
	outer *path
	step  string
}

func (r *resolution) stopped() bool { return r.steps > maxSteps || len(r.problems) >= maxProblems }

func (r *resolution) report(at *path, format string, args ...any) {
	if r.stopped() {
		return
	}
	problem := schema.Problem{Reason: fmt.Sprintf(format, args...)}
	for ; at != nil && len(problem.Field) < maxName; at = at.outer {
		problem.Field = joinPath(at.step, problem.Field)
	}
	if at != nil {
		problem.Field = "…" + problem.Field
	}
	r.problems = append(r.problems, problem)
}

func (r *resolution) compare(reader, writer *node, at *path) {
	if r.steps++; r.stopped() {
		return
	}
	switch {
	case writer.kind == kindUnion:
		for _, branch := range writer.branches {
			r.compare(reader, branch, at)
		}
	case reader.kind == kindUnion:
		if branch := r.branchFor(reader, writer); branch != nil {
			r.compare(branch, writer, at)
		} else {
			r.report(at, "the reader's union has no branch for the writer's %s", writer)
		}
	case reader.kind != writer.kind:
		if !slices.Contains(promotions[writer.kind], reader.kind) {
			r.report(at, "the writer's %s cannot be read as %s", writer, reader)
		}
	case reader.element != nil:
		r.compare(reader.element, writer.element, &path{at, "[]"})
	case reader.name == "":
		r.compareDecimals(reader, writer, at)
	case !r.met[[2]*node{reader, writer}]:
		r.met[[2]*node{reader, writer}] = true
		r.compareNamed(reader, writer, at)
	}
}

// promotions lists what else a kind can be read as.
var promotions = map[kind][]kind{
	kindInt:    {kindLong, kindFloat, kindDouble},
	kindLong:   {kindFloat, kindDouble},
	kindFloat:  {kindDouble},
	kindString: {kindBytes},
	kindBytes:  {kindString},
}

// branchKey finds a union's branch by kind and full name, or else by an alias, or else by its short name.
type branchKey struct {
	kind kind
	by   uint8
	name string
}

const (
	byFullName = iota
	byAlias
	byShortName
)

func (r *resolution) branchFor(union, writer *node) *node {
	branches := r.unions[union]
	if branches == nil {
		branches = map[branchKey]*node{}
		for _, branch := range slices.Backward(union.branches) { // so that the first wins
			r.steps += 1 + len(branch.aliases)
			_, short := splitName(branch.name)
			branches[branchKey{branch.kind, byFullName, branch.name}] = branch
			branches[branchKey{branch.kind, byShortName, short}] = branch
			for _, alias := range branch.aliases {
				branches[branchKey{branch.kind, byAlias, alias}] = branch
			}
			if r.stopped() {
				break
			}
		}
		r.unions[union] = branches
	}
	_, short := splitName(writer.name)
	keys := []branchKey{{writer.kind, byFullName, writer.name}, {writer.kind, byAlias, writer.name}, {writer.kind, byShortName, short}}
	for _, promoted := range promotions[writer.kind] {
		keys = append(keys, branchKey{kind: promoted})
	}
	for _, key := range keys {
		if branch := branches[key]; branch != nil {
			return branch
		}
	}
	return nil
}

func (r *resolution) compareNamed(reader, writer *node, at *path) {
	r.steps += len(reader.aliases)
	_, readerName := splitName(reader.name)
	_, writerName := splitName(writer.name)
	switch {
	case readerName != writerName && !slices.Contains(reader.aliases, writer.name):
		r.report(at, "the writer's %s is named %s by the reader: keep the name, or add it to the reader's aliases", writer, reader.name)
	case reader.kind == kindRecord:
		r.records = append(r.records, recordPair{reader, writer, at})
	case reader.kind == kindEnum:
		r.compareSymbols(reader, writer, at)
	case reader.size != writer.size:
		r.report(at, "%s has %d bytes for the writer and %d for the reader", writer, writer.size, reader.size)
	default:
		r.compareDecimals(reader, writer, at)
	}
}

// compareDecimals lets precision grow, which the specification does not: no value changes by it.
func (r *resolution) compareDecimals(reader, writer *node, at *path) {
	if reader.precision > 0 && writer.precision > 0 && (reader.scale != writer.scale || reader.precision < writer.precision) {
		r.report(at, "the writer's decimal(%d,%d) cannot be read as decimal(%d,%d): keep the scale, and at least the precision",
			writer.precision, writer.scale, reader.precision, reader.scale)
	}
}

func (r *resolution) compareSymbols(reader, writer *node, at *path) {
	if reader.hasDefault {
		return
	}
	r.steps += reader.size + writer.size
	known := make(map[string]bool, reader.size)
	for _, symbol := range reader.symbols {
		known[symbol] = true
	}
	for _, symbol := range writer.symbols {
		if !known[symbol] {
			r.report(at, "the reader's %s lacks the writer's symbol %.200s: add it, or give the enum a default", reader, symbol)
		}
	}
}

func (r *resolution) compareFields(pair recordPair) {
	r.steps += len(pair.writer.fields)
	written := make(map[string]*node, len(pair.writer.fields))
	for _, f := range pair.writer.fields {
		written[f.name] = f.node
	}
	for _, f := range pair.reader.fields {
		r.steps += 1 + len(f.aliases)
		source := written[f.name]
		for i := 0; source == nil && i < len(f.aliases); i++ {
			source = written[f.aliases[i]]
		}
		if source != nil {
			r.compare(f.node, source, &path{pair.path, f.name})
		} else if !f.hasDefault {
			r.report(&path{pair.path, f.name}, "the writer does not have it, and the reader has no default for it")
		}
	}
}
