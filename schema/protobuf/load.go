package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/bufbuild/protocompile/linker"
	"github.com/bufbuild/protocompile/options"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"github.com/bufbuild/protocompile/walk"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"pandad/schema"
)

var errCompilerFailed = errors.New("the Protobuf compiler failed on this schema; check it with protoc")

// loader links the files of one schema. It has only the texts of the references and the built-in files.
type loader struct {
	texts map[string]string      // of the references, by import name
	files map[string]linker.File // nil while its imports load
	// routes counts, for a file, itself and each way through public imports from it.
	routes map[string]int
	// names has all that the files declare, and their packages.
	names map[protoreflect.FullName]bool
}

// newLoader gathers all references. Of two with the same name, the one nearer to source counts.
func newLoader(source *schema.Source) (*loader, error) {
	l := &loader{
		texts: map[string]string{}, files: map[string]linker.File{}, routes: map[string]int{},
		names: map[protoreflect.FullName]bool{},
	}
	total := 0
	for queue := []*schema.Source{source}; len(queue) > 0; queue = queue[1:] {
		if total += len(queue[0].Text); total > maxTotalText {
			return nil, fmt.Errorf("the schema and its references have over %d bytes together: use fewer", maxTotalText)
		}
		for _, reference := range queue[0].References {
			if _, met := l.texts[reference.Name]; met {
				continue
			}
			if reference.Source == nil || reference.Source.Format != schema.Protobuf {
				return nil, fmt.Errorf("reference %q is not a Protobuf schema", reference.Name)
			}
			if l.texts[reference.Name] = reference.Source.Text; len(l.texts) > schema.MaxReferences {
				return nil, fmt.Errorf("the schema reaches over %d references: use fewer", schema.MaxReferences)
			}
			queue = append(queue, reference.Source)
		}
	}
	return l, nil
}

// load links one file, from either form of text.
func (l *loader) load(name, text string) (linker.File, error) {
	if len(text) > schema.MaxText {
		return nil, errTooLarge
	}
	if !utf8.ValidString(text) {
		return nil, errors.New("the schema is not valid UTF-8: write other bytes as escapes")
	}
	// Source with any statement in it has a character that base64 lacks.
	encoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(text))
	if err != nil {
		return l.loadSource(name, text)
	}
	if len(encoded) == 0 {
		return nil, errors.New("the schema is empty")
	}
	file := &descriptorpb.FileDescriptorProto{}
	decoder := proto.UnmarshalOptions{RecursionLimit: schema.MaxDepth, Resolver: &protoregistry.Types{}}
	if err := decoder.Unmarshal(encoded, file); err != nil {
		return nil, fmt.Errorf("the schema is neither .proto source nor a FileDescriptorProto in base64: %w", err)
	}
	file.Name, file.SourceCodeInfo = &name, nil
	if err := limitDescriptor(file); err != nil {
		return nil, err
	}
	return l.loadDescriptor(file)
}

func (l *loader) loadSource(name, text string) (linker.File, error) {
	linked, mapEntries, err := l.link(name, text)
	if err != nil {
		return nil, err
	}
	if len(mapEntries) == 0 {
		return linked, l.declare(linked)
	}
	for _, entry := range mapEntries {
		entry.Options = &descriptorpb.MessageOptions{MapEntry: new(true)}
		entry.OneofDecl = nil // an entry's "optional" means nothing
		for _, f := range entry.GetField() {
			f.OneofIndex, f.Proto3Optional = nil, nil
		}
	}
	return l.loadDescriptor(linked.FileDescriptorProto())
}

// link compiles source. It also returns the messages that were declared as map entries, which it takes as plain ones.
func (l *loader) link(name, text string) (linker.Result, []*descriptorpb.DescriptorProto, error) {
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(name, strings.NewReader(text), handler)
	if err != nil {
		return nil, nil, err
	}
	if err := limitSource(tree); err != nil {
		return nil, nil, err
	}
	marked := unmarkMapEntries(tree)
	parsed, err := parser.ResultFromAST(tree, true, handler)
	if err != nil {
		return nil, nil, err
	}
	if err := limitDescriptor(parsed.FileDescriptorProto()); err != nil {
		return nil, nil, err
	}
	imports, err := l.imports(parsed.FileDescriptorProto())
	if err != nil {
		return nil, nil, err
	}
	symbols := &linker.Symbols{}
	linked, err := linker.Link(parsed, imports, symbols, handler)
	if err != nil {
		return nil, nil, err
	}
	if _, err := options.InterpretOptions(linked, handler); err != nil {
		return nil, nil, err
	}
	if err := linked.ValidateOptions(handler, symbols); err != nil {
		return nil, nil, err
	}
	mapEntries := marked.find(parsed)
	linked.RemoveAST()
	return linked, mapEntries, handler.Error()
}

func (l *loader) loadDescriptor(file *descriptorpb.FileDescriptorProto) (linker.File, error) {
	imports, err := l.imports(file)
	if err != nil {
		return nil, err
	}
	checked, err := protodesc.NewFile(file, visible{imports})
	if err != nil {
		return nil, err
	}
	return l.adopt(checked, imports)
}

// visible finds what a file with these imports can name.
type visible struct{ imports linker.Files }

func (v visible) FindFileByPath(name string) (protoreflect.FileDescriptor, error) {
	if file := v.imports.FindFileByPath(name); file != nil {
		return file, nil
	}
	return nil, protoregistry.NotFound
}

func (v visible) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	for _, file := range v.imports {
		if found, err := linker.ResolverFromFile(file).FindDescriptorByName(name); err == nil {
			return found, nil
		}
	}
	return nil, protoregistry.NotFound
}

func (l *loader) adopt(file protoreflect.FileDescriptor, imports linker.Files) (linker.File, error) {
	linked, err := linker.NewFile(file, imports)
	if err != nil {
		return nil, err
	}
	return linked, l.declare(linked)
}

func (l *loader) declare(file linker.File) error {
	for name := file.Package(); name != ""; name = name.Parent() {
		l.names[name] = true
	}
	return walk.Descriptors(file, func(d protoreflect.Descriptor) error {
		l.names[d.FullName()] = true
		return nil
	})
}

func (l *loader) imports(file *descriptorpb.FileDescriptorProto) (linker.Files, error) {
	var imports linker.Files
	routes := 0
	for _, name := range file.GetDependency() {
		imported, err := l.loadImport(name)
		if err != nil {
			return nil, err
		}
		imports = append(imports, imported)
		if routes += l.routes[name]; routes > maxImportRoutes {
			return nil, fmt.Errorf("with public imports, a file imports over %d others or the same ones as often: use fewer", maxImportRoutes)
		}
	}
	return imports, nil
}

func (l *loader) loadImport(name string) (linker.File, error) {
	file, met := l.files[name]
	if met && file == nil {
		return nil, fmt.Errorf("%q imports itself, directly or not", name)
	}
	if met {
		return file, nil
	}
	l.files[name] = nil
	file, err := l.find(name)
	if err != nil {
		return nil, fmt.Errorf("import %.200q: %w", name, err)
	}
	l.files[name], l.routes[name] = file, 1
	for i := range file.Imports().Len() {
		if next := file.Imports().Get(i); next.IsPublic {
			l.routes[name] += l.routes[next.Path()]
		}
	}
	return file, nil
}

func (l *loader) find(name string) (linker.File, error) {
	text, referenced := l.texts[name]
	if file := googleFile(name); file != nil && (!referenced || strings.HasPrefix(name, standardPrefix)) {
		imports, err := l.imports(&descriptorpb.FileDescriptorProto{Dependency: importNames(file)})
		if err != nil {
			return nil, err
		}
		return l.adopt(file, imports)
	}
	if referenced {
		return l.load(name, text)
	}
	if text, ok := confluentFiles[name]; ok {
		return l.load(name, text)
	}
	return nil, errors.New("it is not built in: register it, and add a reference with this name")
}

func importNames(file protoreflect.FileDescriptor) []string {
	var names []string
	for _, imported := range all(file.Imports()) {
		names = append(names, imported.Path())
	}
	return names
}

// all copies one of protoreflect's lists.
func all[T any](list interface {
	Len() int
	Get(int) T
}) []T {
	items := make([]T, list.Len())
	for i := range items {
		items[i] = list.Get(i)
	}
	return items
}
