(class_definition name: (_) @name superclasses: (_)? @bases) @class
(function_definition name: (_) @name return_type: (_)? @returns) @function
(assignment left: (identifier) @name) @variable
(type_alias_statement left: (type (identifier) @name) right: (_) @returns) @type
[(import_statement) (import_from_statement)] @import
; uses
(call function: [(identifier) @call (attribute attribute: (_) @call)])
(decorator [(identifier) @call (attribute attribute: (_) @call)])
(assignment left: [(identifier) (attribute)] @bound type: (_)? @type right: (_)? @value)
(named_expression name: (_) @bound value: (_) @value)
(as_pattern . (_) @value @entered alias: (as_pattern_target (identifier) @bound))
(parameters (identifier) @bound)
(lambda_parameters (identifier) @bound)
(default_parameter name: (identifier) @bound)
(typed_parameter . (identifier) @bound type: (_) @type)
(typed_default_parameter name: (_) @bound type: (_) @type)
(assignment left: [(pattern_list) (tuple_pattern) (list_pattern)] @pattern right: (_) @value)
(list_splat_pattern (identifier) @bound)
(dictionary_splat_pattern (identifier) @bound)
(for_statement left: (_) @pattern right: (_) @each)
(for_in_clause left: (_) @pattern right: (_) @each)
((for_statement left: (_ . (_) . (_) @pattern) right: (call function: (_) @_f arguments: (_ . (_) @each)))
  (#eq? @_f "enumerate"))
((if_statement
  condition: (call function: (_) @_f arguments: (_ (identifier) @bound . (_) @type)) consequence: (_) @within)
  (#eq? @_f "isinstance"))
((assert_statement . (call function: (_) @_f arguments: (_ (identifier) @bound . (_) @type))) (#eq? @_f "isinstance"))
(return_statement (_) @returned)
(yield (_) @returned)
(keyword_argument name: (_) @label)
