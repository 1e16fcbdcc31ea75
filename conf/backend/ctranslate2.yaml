# @package _global_
backend: ctranslate2
