// Print a module's functions and calls as JSON lines, as Go's own type checker sees them.
//
//	go run calls.go PROJECT
//
// Other modules are not downloaded, so a call on one of their types has no definition.
package main

import (
	"encoding/json"
	"go/ast"
	"go/build"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	root, module string
	files        = token.NewFileSet()
	standard     = importer.ForCompiler(files, "source", nil)
	checked      = map[string]*types.Package{}
	output       = json.NewEncoder(os.Stdout)
)

type projectImporter struct{}

func (projectImporter) Import(path string) (*types.Package, error) {
	if path != module && !strings.HasPrefix(path, module+"/") {
		if strings.Contains(strings.Split(path, "/")[0], ".") {
			return nil, fs.ErrNotExist
		}
		return standard.Import(path)
	}
	if checked[path] == nil {
		found, _ := build.ImportDir(root+strings.TrimPrefix(path, module), 0)
		checked[path], _ = check(path, found.Dir, found.GoFiles, nil)
	}
	return checked[path], nil
}

func check(path, folder string, names []string, info *types.Info) (*types.Package, []*ast.File) {
	var trees []*ast.File
	for _, name := range names {
		if tree, err := parser.ParseFile(files, filepath.Join(folder, name), nil, 0); err == nil {
			trees = append(trees, tree)
		}
	}
	config := types.Config{Importer: projectImporter{}, Error: func(error) {}}
	result, _ := config.Check(path, files, trees, info)
	return result, trees
}

func place(position token.Pos) []any {
	at := files.Position(position)
	return []any{strings.TrimPrefix(at.Filename, root+"/"), at.Line}
}

func report(folder string, names []string) {
	info := &types.Info{Uses: map[*ast.Ident]types.Object{}}
	_, trees := check(folder, folder, names, info)
	for _, tree := range trees {
		output.Encode(map[string]any{"file": place(tree.Pos())[0]})
		ast.Inspect(tree, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				output.Encode(map[string]any{"function": node.Name.Name, "at": place(node.Name.Pos())})
			case *ast.CallExpr:
				callee := node.Fun
				if generic, ok := callee.(*ast.IndexExpr); ok {
					callee = generic.X
				}
				if selector, ok := callee.(*ast.SelectorExpr); ok {
					callee = selector.Sel
				}
				if name, ok := callee.(*ast.Ident); ok {
					of := [][]any{}
					if object, ok := info.Uses[name].(*types.Func); ok {
						of = append(of, place(object.Pos()))
					} else if info.Uses[name] != nil {
						of = append(of, []any{"no function", 0})
					}
					output.Encode(map[string]any{"call": name.Name, "at": place(name.Pos()), "of": of})
				}
			}
			return true
		})
	}
}

func main() {
	root = os.Args[1]
	manifest, _ := os.ReadFile(filepath.Join(root, "go.mod"))
	module = regexp.MustCompile(`(?m)^module (\S+)`).FindStringSubmatch(string(manifest))[1]
	filepath.WalkDir(root, func(folder string, entry fs.DirEntry, _ error) error {
		if entry.IsDir() && !strings.Contains(folder, "/.") {
			found, _ := build.ImportDir(folder, 0)
			report(folder, append(found.GoFiles, found.TestGoFiles...))
			report(folder, found.XTestGoFiles)
		}
		return nil
	})
}
