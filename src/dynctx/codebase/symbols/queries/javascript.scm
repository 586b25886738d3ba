(class_declaration name: (_) @name (class_heritage)? @bases) @class
(class name: (_) @name (class_heritage)? @bases) @class
(variable_declarator name: (identifier) @name value: (class !name (class_heritage)? @bases)) @class
(class "class" @name !name (class_heritage) @bases) @class
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: (_) @name) @function
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression)]) @function
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @function
(assignment_expression
  left: (member_expression object: (_) @owner property: (_) @name) right: [(arrow_function) (function_expression)]) @function
(function_expression name: (_) @name) @function
(program [(lexical_declaration (variable_declarator name: (identifier) @name) @variable)
          (variable_declaration (variable_declarator name: (identifier) @name) @variable)])
(export_statement (lexical_declaration (variable_declarator name: (identifier) @name) @variable))
(import_statement) @import
(export_statement source: (_)) @import
(export_statement (export_clause) !source) @import
(export_statement "default") @import
(variable_declarator value: (call_expression function: (identifier) arguments: (arguments . (string) .))) @import
(variable_declarator value: (await_expression (call_expression function: (import)))) @import
(program (expression_statement (assignment_expression left: (member_expression) @_target) @import)
  (#match? @_target "^(module[.])?exports"))
; uses
(call_expression function: [(identifier) @call (member_expression property: (_) @call)])
(new_expression constructor: [(identifier) @call (member_expression property: (_) @call)])
(variable_declarator name: (identifier) @bound value: (_)? @value)
(assignment_expression left: (member_expression) @bound right: (_) @value)
(arrow_function parameter: (identifier) @bound)
(variable_declarator name: [(object_pattern) (array_pattern)] @pattern value: (_) @value)
(for_in_statement left: (_) @pattern "of" right: (_) @each)
(for_in_statement left: (_) @pattern "in")
(catch_clause parameter: (_) @pattern body: (_) @within)
(if_statement
  condition: (_ (binary_expression left: (identifier) @bound "instanceof" right: (_) @type)) consequence: (_) @within)
((call_expression
  function: (member_expression object: (_) @each @item property: (_) @_method)
  arguments: (arguments . (arrow_function [parameter: (_) @pattern parameters: (_ . (_) @pattern)])))
  (#any-of? @_method "forEach" "map" "flatMap" "filter" "find" "findIndex" "some" "every"))
((call_expression
  function: (member_expression object: (_) @value property: (_) @_method)
  arguments: (arguments . (arrow_function [parameter: (_) @pattern parameters: (_ . (_) @pattern)])))
  (#eq? @_method "then"))
(return_statement (_) @returned)
(arrow_function body: (expression) @returned)
(pair key: (property_identifier) @label)
