(class name: (_) @name superclass: (_)? @bases) @class
(module name: (_) @name) @class
([(class name: (_) @name body: (_ (call !receiver method: (_) @_mixin arguments: (_) @bases)))
  (module name: (_) @name body: (_ (call !receiver method: (_) @_mixin arguments: (_) @bases)))] @class
  (#any-of? @_mixin "include" "prepend"))
(method name: (_) @name) @function
(singleton_method name: (_) @name) @function
((call !receiver method: (_) @_attr arguments: (argument_list (simple_symbol) @name @function))
  (#any-of? @_attr "attr_reader" "attr_writer" "attr_accessor"))
(assignment left: (constant) @name) @variable
(program (call !receiver arguments: (argument_list . (string) .)) @import)
; uses
(call method: (_) @call)
(call receiver: (identifier) @call)
((call receiver: [(constant) @call (scope_resolution name: (_) @call)] method: (_) @_method) (#eq? @_method "new"))
(body_statement (identifier) @call)
(argument_list (identifier) @call)
(assignment right: (identifier) @call)
(binary (identifier) @call)
(assignment left: [(identifier) (instance_variable)] @bound right: (_) @value)
(method_parameters [(identifier) @bound (_ name: (identifier) @bound)])
(block_parameters (identifier) @bound)
